"""The built-in functions. A family is imported when one of its functions is first compiled."""

from __future__ import annotations

from importlib import import_module

from reconciler.language.functions.signature import REGISTERED, Function

FAMILIES = {
    "assumptions": "assumeequal assumelistlength assumelistlengthmax assumelistlengthmin "
    "assumemaplength assumemaplengthmax assumemaplengthmin assumenotnull assumesetlength "
    "assumesetlengthmax assumesetlengthmin assumestringprefix",
    "casts": "ephemeralasnull issensitive nonsensitive sensitive tobool tolist tomap tonumber "
    "toset tostring",
    "crypto": "bcrypt rsadecrypt uuid uuidv5",
    "digests": "base64sha256 base64sha512 filebase64sha256 filebase64sha512 filemd5 filesha1 "
    "filesha256 filesha512 md5 sha1 sha256 sha512",
    "encoding": "base64decode base64encode base64gunzip base64gzip csvdecode textdecodebase64 "
    "textencodebase64 urldecode urlencode",
    "file_sets": "fileset",
    "files": "abspath basename dirname file filebase64 fileexists pathexpand",
    "formatting": "format formatlist",
    "json_text": "jsondecode jsonencode",
    "mappings": "keys lookup merge transpose values zipmap",
    "network": "cidrcontains cidrhost cidrnetmask cidrsubnet cidrsubnets",
    "numeric": "abs ceil floor log max min parseint pow range signum sum",
    "patterns": "regex regexall",
    "searching": "alltrue anytrue coalesce coalescelist contains element index length matchkeys "
    "one",
    "sequences": "chunklist compact concat distinct flatten reverse slice sort",
    "set_algebra": "setintersection setproduct setsubtract setunion",
    # These evaluate expressions, so they are defined above the evaluator and not in this package.
    ".template_functions": "templatefile templatestring",
    "text": "chomp endswith indent join lower replace split startswith strcontains strrev substr "
    "title trim trimprefix trimspace trimsuffix upper",
    "times": "formatdate plantimestamp timeadd timecmp timestamp",
    "yaml_text": "yamldecode yamlencode",
}
_FAMILY_OF = {name: family for family, names in FAMILIES.items() for name in names.split()}

NAMES = frozenset({*_FAMILY_OF, "can", "convert", "try"})
CLOCK = frozenset({"bcrypt", "plantimestamp", "timestamp", "uuid"})
"""Functions that read the clock or randomness."""
IMPURE = frozenset(
    {name for name in NAMES if name.startswith(("file", "template"))}
    | {"abspath", "pathexpand", *CLOCK}
)
"""Functions that read files, the clock, the environment or randomness. A template may too."""


def find(name: str) -> Function:
    import_module(f".{_FAMILY_OF[name]}", __name__)
    return REGISTERED[name]
