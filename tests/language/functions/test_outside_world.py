import base64
import gzip
import os
import random
import re
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import bcrypt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from reconciler.language import functions
from reconciler.language.diagnostics import DiagnosticError, error
from reconciler.language.scope import EvalEnvironment, Scope
from reconciler.language.values import Unknown
from tests.rigs.language import evaluate, expression, problem


def test_every_listed_function_exists_and_none_is_unlisted():
    listed = functions.NAMES - {"try", "can", "convert"}
    assert all(functions.find(name) for name in listed)
    assert functions.REGISTERED.keys() == listed


def test_the_manual_lists_every_function():
    manual = Path(__file__).parents[3].joinpath("docs/language.md").read_text("utf-8")
    table = manual.partition("| family |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == functions.NAMES


def test_the_clock_and_chance_are_unknown_until_apply():
    for text in ("timestamp()", "uuid()", 'bcrypt("a")'):
        assert isinstance(evaluate(text), Unknown)
    moment = datetime(2030, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=1)))
    stamp, first, second, hashed = evaluate(
        '[timestamp(), uuid(), uuid(), bcrypt("a", 4)]', now=lambda: moment
    )
    assert stamp == "2030-01-02T02:04:05Z"
    assert first != second
    assert bcrypt.checkpw(b"a", hashed.encode())


def test_each_evaluation_looks_at_its_own_surroundings(tmp_path):
    compiled = expression('[file("a"), pathexpand("~/b"), plantimestamp()]')
    for year in (2030, 2031):
        (tmp_path / "a").write_text(str(year))
        world = EvalEnvironment(
            tmp_path, {"HOME": f"/{year}"}, plan_time=datetime(year, 1, 1, tzinfo=UTC)
        )
        assert compiled.evaluate(Scope(world)) == [
            str(year),
            f"/{year}/b",
            f"{year}-01-01T00:00:00Z",
        ]


def test_paths_are_recorded_even_if_absent(tmp_path):
    (tmp_path / "d/e").mkdir(parents=True)
    (tmp_path / "t").write_text('${fileexists("inner")}')
    world = EvalEnvironment(tmp_path)
    expression('[try(filemd5("no"), 0), fileset("d", "**"), templatefile("t", {})]').evaluate(
        Scope(world)
    )
    assert world.paths_read == {tmp_path / name for name in ("no", "d", "d/e", "t", "inner")}


def test_fileset_follows_links_but_not_in_circles(tmp_path):
    (tmp_path / "d [1]/sub").mkdir(parents=True)
    (tmp_path / "d [1]/sub/a*.txt").touch()
    (tmp_path / "d [1]/sub/up").symlink_to("..")
    (tmp_path / "d [1]/link").symlink_to("sub")
    found = evaluate(r'fileset("d [1]", "**/a\\*.txt")', tmp_path)
    assert found == ["link/a*.txt", "sub/a*.txt"]


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a file" in problem('file("pipe")', directory=tmp_path).detail


def test_a_template_may_call_itself_under_a_condition(tmp_path):
    (tmp_path / "t").write_text('${n}%{ if n > 0 }${templatefile("t", {n = n - 1})}%{ endif }')
    assert evaluate('templatefile("t", {n = 3})', tmp_path) == "3210"


def test_provider_functions(tmp_path):
    def call(provider, name, arguments):
        if name == "fails":
            raise error("No good")
        return f"{provider} {name} {arguments}"

    scope = Scope(EvalEnvironment(tmp_path), call_provider=call)
    assert expression("provider::aws::west::f(1, [2]...)").evaluate(scope) == "aws::west f [1, 2]"
    assert expression("can(provider::aws::fails())").evaluate(scope) is False
    with pytest.raises(DiagnosticError, match=r"test\.tf line 1"):
        expression("provider::aws::fails()").evaluate(scope)


@pytest.mark.parametrize("form", ["TraditionalOpenSSL", "PKCS8", "OpenSSH"])
def test_rsadecrypt(form):
    key, other = (rsa.generate_private_key(65537, 1024) for _ in range(2))
    pem = key.private_bytes(
        serialization.Encoding.PEM,
        getattr(serialization.PrivateFormat, form),
        serialization.NoEncryption(),
    )
    right, wrong = (
        base64.b64encode(k.public_key().encrypt(b"secret", padding.PKCS1v15())).decode()
        for k in (key, other)
    )
    assert evaluate("rsadecrypt(data, key)", data=right, key=pem.decode()) == "secret"
    assert not evaluate("can(rsadecrypt(data, key))", data=wrong, key=pem.decode())


def test_base64gzip_is_valid_gzip():
    chance = random.Random(3)
    for size in (0, 1, 4, 5, 300, 5000, 70_000):
        for alphabet in ("a", "ab \n", [chr(code) for code in range(128)]):
            text = "".join(chance.choices(alphabet, k=size))
            assert (
                gzip.decompress(base64.b64decode(evaluate("base64gzip(t)", t=text))).decode()
                == text
            )
