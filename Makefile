# `make run` and `make test` need only Python 3.11 or later, git and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Tests that are named here run even if they are slow, so TESTS=tests runs all of them.
TESTS ?= -m "not slow"

.PHONY: run test lint protocol

run: $(VENV)/.installed | tour/stack
	$(BIN)/reconciler run tour/stack --data-dir tour/data --drift-interval 5s

# The daemon keeps its private state in the folder that it runs, and the README's tour edits that
# folder. Both happen in a copy, because the container and the tests use config/stack too.
tour/stack:
	mkdir -p tour
	cp -R config/stack $@

test: $(VENV)/.installed-test
	$(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder $(TESTS)

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

protocol: $(VENV)/.installed-test
	$(BIN)/python -m grpc_tools.protoc -I. --python_out=. --pyi_out=. \
	  reconciler/providers/plugins/protocol.proto

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
