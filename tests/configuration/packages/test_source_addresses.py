import pytest

from reconciler.configuration.packages.sources import parse_source
from reconciler.language.diagnostics import DiagnosticError


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("a/b/c", "registry.opentofu.org/a/b/c"),
        ("Example.com:8443/a/b/c//x/../y", "example.com:8443/a/b/c//y"),
        ("github.com/a/b", "git::https://github.com/a/b.git"),
        ("github.com/a/b/c?ref=v1", "git::https://github.com/a/b.git//c?ref=v1"),
        ("github.com/a/b.git//c", "git::https://github.com/a/b.git//c"),
        ("bitbucket.org/a/b//c", "git::https://bitbucket.org/a/b.git//c"),
        ("git@h.example:a/b.git//c?ref=x/y", "git::ssh://git@h.example/a/b.git//c?ref=x%2Fy"),
        ("git::/srv/a b//c", "git::file:///srv/a%20b//c"),
        ("https://h.example/a.zip//*?b=1&a=2", "https://h.example/a.zip//*?b=1&a=2"),
        ("s3-eu-west-1.amazonaws.com/b/k.zip", "s3::https://s3-eu-west-1.amazonaws.com/b/k.zip"),
    ],
)
def test_shorthands_expand(written, canonical):
    assert str(parse_source(written)) == canonical
    assert str(parse_source(canonical)) == canonical


@pytest.mark.parametrize(
    "written",
    [
        "",
        "modules/a",
        "a/b/c//../d",
        "git::--help",
        "git::ext::true",
        "gcs::https://h.example/a",
        "oci://h.example/a",
        "https://[/a",
        "https://h.example/a\n",
    ],
)
def test_other_addresses_are_refused(written):
    with pytest.raises(DiagnosticError, match="module source"):
        parse_source(written)
