import re
from decimal import Decimal
from pathlib import Path

import pytest

from reconciler.daemon.data_directory import Launch
from reconciler.daemon.settings.loading import load_settings
from reconciler.daemon.settings.source import SettingsSource, launch_for
from reconciler.language.diagnostics import DiagnosticError
from tests.docs.settings_page import documents

ROOT = Path(__file__).parents[3]
START = "sources:\n  s: {directory: lab}\nstacks:\n  - name: a\n    source: s\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **environment):
        file = tmp_path / "reconciler.yaml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        setup = SettingsSource(launch=Launch(config=str(file)), environment=environment).read()
        setup.check()
        return setup

    return read


@pytest.mark.parametrize(
    ("more", "line", "words"),
    [
        ("    dependson: []", 6, 'Did you mean "depends_on"?'),
        ("    policy:\n      rules:\n        - {than: hold}", 8, 'Did you mean "then"?'),
        ("    policy: {mode: aproove}", 6, "'auto', 'approve' or 'observe'"),
        ("    policy: {max_destroy: true}", 6, "integer"),
        ("    policy: {windows: [{kind: deny, cron: never, duration: 1h}]}", 6, "five fields"),
        ("    drift: {interval: 60}", 6, "with its unit"),
        ("    path: ../up", 6, "root of the source"),
        ("    discover: apps/*", 4, "{dir}"),
        ("    env: {KEY: {flie: x}}", 6, 'Did you mean "file"?'),
        ("    env: {KEY: {env: UNSET}}", 6, "UNSET is empty or not set"),
        ("    secret_variables: {key: {file: missing}}", 6, "cannot be read"),
        ("    secret_variables: {key: hunter2}", 6, "cannot be written in"),
        ("    tokn: hunter2", 6, "Unknown setting stacks[0].tokn"),
        ("    mode: observe", 6, "It belongs under `policy`."),
        ("    zzz: 1", 6, "The settings here are name, source, "),
        ("    source: s", 6, "set twice"),
        ("    depends_on: b", 6, "must be a list"),
        ("    depends_on: [aaab]\n  - {name: aaa, source: s}", 6, 'Did you mean "aaa"?'),
        ("    depends_on: [b]\n  - {name: b, source: s, depends_on: [a]}", 6, "a -> b -> a"),
        ("  - {name: a, source: s}", 6, 'Two stacks are named "a"'),
        ("  - {name: b, source: ss}", 6, 'Unknown source "ss"'),
        ("  - {name: b}", 6, "Missing setting stacks[1].source"),
        ("  - {name: ../b, source: s}", 6, "A name may have"),
        ("  - {source: s, name: {dir}}", 6, "Invalid setting stacks[1].name"),
        ("    variables: {x: !!binary aGk=}", 6, "tags are not supported"),
        ("\tpath: hunter2", 6, "Invalid YAML"),
        ("  - {source: s}", 6, "This setting is required. The stack's name"),
        ("    drift: {heal: nope}", 6, "true or false"),
        ("    env: {A=B: c}", 6, 'cannot contain "="'),
        ("grants: [{who: []}]", 6, "must not be empty"),
        ("grants: [{who: [payments]}]", 6, '"group:NAME"'),
        ("listen: 8640", 6, "Invalid setting listen"),
        ("tokens: {ci: {secret: {env: SHORT}}}", 6, "16 characters"),
        ("notifications: {chat: {url: {env: SHORT}}}", 6, "notifications.chat.url"),
    ],
)
def test_a_mistake_gets_its_line_and_never_its_text(read, more, line, words):
    with pytest.raises(DiagnosticError) as caught:
        read(START + more, SHORT="hunter2")
    (problem,) = caught.value.diagnostics
    assert (problem.range.line, words in str(problem)) == (line, True), str(problem)
    assert "hunter2" not in str(problem)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{}", "either git or directory"),
        ("{directory: x, ref: main}", "A directory source has no ref"),
        ("{git: x, in_place: true}", "A git source has no in_place"),
        ("{git: 'https://me:hunter2@example.com/x'}", "must not contain credentials"),
    ],
)
def test_a_source_is_of_one_kind(read, source, words):
    with pytest.raises(DiagnosticError, match=words) as caught:
        read(START.replace("{directory: lab}", source))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "holds no settings"),
        (START.encode("utf-16"), "not UTF-8"),
        ("a: " + "[" * 5000, "nested too deeply"),
        ("a: &a [*a]", "nested too deeply"),
        ("#" * 5_000_000, "larger than"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "more than",
        ),
    ],
    ids=range(6),
)
def test_what_is_no_settings_file_is_refused(read, text, words):
    with pytest.raises(DiagnosticError, match=words):
        read(text)


def test_values_stay_as_they_were_written(read):
    more = """\
    variables: {country: no, mode: 0755, time: 12:30, ratio: 1.10, day: 2024-01-01, 1: [true, ~]}
    env: {VERSION: 1.10, DEBUG: true}
"""
    setup = read("\ufeff" + (START + more).replace("\n", "\r\n"))
    spec = setup.stack(setup.settings.stacks[0], ".").spec
    assert spec.environment == {"VERSION": "1.10", "DEBUG": "true"}
    assert spec.variables == {
        "country": "no",
        "mode": "0755",
        "time": "12:30",
        "ratio": Decimal("1.10"),
        "day": "2024-01-01",
        "1": [True, None],
    }


def test_a_discovered_stack_gets_its_folders_name_and_shared_settings(read, tmp_path):
    (tmp_path / "key").write_text("from a file\r\n")
    setup = read("""
sources: {s: {directory: lab}}
stacks:
  - &common {name: a, source: s, env: {KEY: {file: key}}, backend_config: {key: "{dir}.tfstate"}}
  - {<<: *common, name: "app-{dir}", discover: "apps/*", depends_on: [a]}
  - {name: last, source: s, depends_on: [app-web, "app-*"]}
""")
    spec = setup.stack(setup.settings.stacks[1], "apps/my shop").spec
    assert (spec.name, spec.backend_config) == ("app-my-shop", {"key": "my shop.tfstate"})
    assert spec.environment == {"KEY": "from a file"}
    assert setup.settings.sources["s"].directory == tmp_path / "lab"


def test_credentials_in_a_url_move_to_the_environment(tmp_path):
    launch, environment = launch_for(
        "https://me:p%40ss@example.com/a/infra.git", "", "", "", tmp_path
    )
    assert (launch.source, launch.name) == ("https://example.com/a/infra.git", "infra")
    setup = SettingsSource(launch=launch, environment=environment).read()
    git = setup.source("infra").settings
    assert (git.username, git.token, setup.worker_environment) == ("me", "p@ss", {})


def test_the_example_loads_with_and_without_its_commented_lines(tmp_path):
    example = ROOT / "config" / "reconciler.yaml"
    assert [stack.name for stack in load_settings(example).stacks] == ["example"]
    body = example.read_text().split("\n\n", 1)[1]
    (tmp_path / "all.yaml").write_text(re.sub(r"(?m)^( *)# ", r"\1", body))
    assert len(load_settings(tmp_path / "all.yaml").stacks) == 3


@pytest.mark.parametrize("file", documents())
def test_the_generated_files_are_current(file):
    remedy = "run: python -m tests.docs.settings_page"
    assert (ROOT / file).read_text("utf-8") == documents()[file], remedy
