"""What is known before any provider runs: variables, locals, paths and the workspace.

Each is worked out when first asked for, so a configuration that does not use them pays nothing, and
a variable without a value matters only if something needs it.
"""

from __future__ import annotations

from collections.abc import Callable

from reconciler.configuration.model import Module, Variable
from reconciler.language.diagnostics import DiagnosticError, error, suggest
from reconciler.language.scope import EvalEnvironment, Scope
from reconciler.language.values import Value, mark

_NOT_CONSTANT = "Value not known in time"


class StaticSymbols(dict[str, Value]):
    def __init__(
        self,
        module: Module,
        directory: str,
        workspace: str,
        environment: EvalEnvironment,
        value_of: Callable[[Variable], Value],
    ) -> None:
        self.update({"path.module": directory, "path.root": "."})
        self.update({"path.cwd": str(environment.directory)})
        self.update({"terraform.workspace": workspace, "tofu.workspace": workspace})
        self.scope = Scope(environment, self)
        self._module = module
        self._value_of = value_of
        self._started: set[str] = set()

    def check_constants(self) -> None:
        """Raises if a variable with `const = true` depends on what only a plan can tell.

        Other faults wait for the plan, since a root variable may not have been asked for yet.
        """
        for name, variable in self._module.variables.items():
            try:
                if variable.const:
                    self[f"var.{name}"]
            except DiagnosticError as failure:
                if failure.diagnostics[0].summary == _NOT_CONSTANT:
                    detail = (
                        f'The variable "{name}" has const = true. {failure.diagnostics[0].detail}'
                    )
                    raise error(_NOT_CONSTANT, detail, failure.diagnostics[0].range) from None

    def __missing__(self, subject: str) -> Value:
        if subject in self._started:
            raise error("Circular reference", f"{subject} depends on itself.")
        self._started.add(subject)
        try:
            value = self[subject] = self._work_out(subject)
        except RecursionError:
            raise error(
                "Reference chain too long",
                f"{subject} depends on too long a chain of other values. Shorten the chain.",
            ) from None
        finally:
            self._started.remove(subject)
        return value

    def _work_out(self, subject: str) -> Value:
        root, _, name = subject.partition(".")
        variables, local_values = self._module.variables, self._module.locals
        if root == "var" and name in variables:
            if variables[name].const is False:
                detail = f"{subject} has const = false, but is needed before anything is planned."
                raise error(_NOT_CONSTANT, detail)
            value = self._value_of(variables[name])
            hidden = variables[name].sensitive or variables[name].ephemeral
            return mark(value) if hidden else value
        if root == "local" and name in local_values:
            return local_values[name].expression.evaluate(self.scope)
        if root in ("var", "local"):
            near = suggest(name, variables if root == "var" else local_values)
            raise error("Undeclared reference", f"{subject} is not declared.{near}")
        raise error(
            _NOT_CONSTANT,
            f"This value is needed before {subject} is known. "
            "Only variables, locals, path and terraform.workspace can be used in it.",
        )
