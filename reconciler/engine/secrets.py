"""Keeps sensitive text out of what people see, even where Terraform's rules drop the mark.

Marks have to flow exactly as they do in Terraform, or plans would differ. So beside the marks, a
run remembers each string that ever bore one, and all that it shows is searched for those.
"""

from __future__ import annotations

import re
from binascii import b2a_base64
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from operator import eq

from msgspec import DecodeError, json, structs

from reconciler.configuration.model import Configuration
from reconciler.language.addresses import quote
from reconciler.language.diagnostics import Diagnostic, Range, SourceFile
from reconciler.language.values import Sensitive, Set, Value, has_sensitive, mark, rebuilt

MASK = "(sensitive value)"
_SHORTEST = 4
"""Shorter secrets are matched only as whole values: inside other text they are mostly chance."""
_SHORTEST_PIECE = 12
"""The same for base64, and for the lines of a script or document that a secret was put into."""
_BEGINNING = 32
"""A secret that a message has cut short is known by this much of it."""
_BASE64_LINE = 76
_LONGEST_ENCODED = 16 * 1024
_NO_SECRETS = ("", "true", "false", "null")
_FEW = 200
"""Up to this many searches of a text cost less than a look at each of its positions."""
_SPARE_CHARACTERS = 4 * 1024 * 1024
_WRITTEN_OUT = (
    r"""(?i)(password|passphrase|secret|token|(private|secret|access|api)_key|conn_str)"""
    r"""\w{0,40}("?\s*[=:]|\s)[\s\[(]{0,99}["'](?!\$\{)[^\s"]"""
    r"""|://[^/\s"]{1,500}@|\bsensitive"?\s*[=:]"""
)
"""A line of source with a credential in it, which an error may keep from ever being evaluated."""
_CREDENTIAL = "(?i)pass|pw|secret|token|key|cred|auth|pin|salt|value|result"
_STRING = r'"(?:[^"\\\n]|\\.)*"'

_CREDENTIAL_NAME = (
    r"(password|passwd|passphrase|secret|token|credential|cred)s?_|(?<!^)_pwd_"
    r"|_(pass|pw|pat|jwt|auth|authorization|sshpass|pgpass|webhook)_"
    r"|(api|access|secret|private)key_|(?<!^)_key_(data_|pem_|base64_|b64_)?$|_(access|private)_key_"
)
_NAME_ABOUT_CREDENTIAL = (
    r"_(file|files|path|dir|sock|name|arn|type|method|mode|ttl|length|version|helper|endpoint"
    r"|user|username|region|enabled|required|timeout|expiration|expiry)_$"
    r"|_(public|pub|host|config|cache|sort|hash|range|partition|state|object|tag|kms)_key_"
    r"|^_(use|skip|max|enable|disable)_"
)


def is_credential_name(name: str) -> bool:
    """Whether an environment variable or an argument of this name usually holds a credential.

    A name that only says where a credential is, or what it is like, does not: `VAULT_TOKEN_FILE`.
    """
    words = "_" + re.sub(r"[^A-Za-z]+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").lower() + "_"
    if words.startswith("_tf_token_"):  # The rest is a host's name, which may end in any word.
        return True
    return bool(re.search(_CREDENTIAL_NAME, words)) and not re.search(_NAME_ABOUT_CREDENTIAL, words)


class Secrets:
    """One thread learns, and any may redact."""

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._forms: set[str] = set()
        self._longer: dict[str, str] = {}
        """For each form that is a beginning, the newest that it is the beginning of."""
        self._lengths: dict[str, frozenset[int]] = {}
        """Of the forms, by their first characters."""
        self._size = 0
        self._first_size: int | None = None
        self._configuration: Configuration | None = None
        self._words: frozenset[str] | None = None

    def use(self, configuration: Configuration) -> None:
        if configuration is not self._configuration:
            self._configuration, self._words = configuration, None

    def learn(self, value: Value, marked: bool = False) -> None:
        """Remembers the marked strings and numbers in a value."""
        if isinstance(value, Sensitive):
            self.learn(value.value, marked=True)
        elif marked and isinstance(value, dict):
            for name, item in value.items():
                if not self._is_bystander(name, item):
                    self.learn(item, marked)
        elif isinstance(value, dict | list):
            if marked or has_sensitive(value):
                for item in value.values() if isinstance(value, dict) else value:
                    self.learn(item, marked)
        elif marked and (text := _text_of(value)) and text not in self._texts:
            self._texts.add(text)
            self._size += len(text)
            is_derived = any(self._spans(text, whole=True))
            for form in set(_forms(text, is_derived)):
                self._look_for(form)
                # A derived secret may well begin with ordinary text.
                if len(form) > _BEGINNING and not is_derived:
                    self._longer[form[:_BEGINNING]] = form
                    self._look_for(form[:_BEGINNING])
            for field in () if is_derived else _fields(text):
                self.learn(field, marked=True)

    def _is_bystander(self, name: str, item: Value) -> bool:
        """Such as `tenancy = "default"` in an object that is marked as a whole."""
        is_word = isinstance(item, str) and item.isalpha() and item.islower()
        if not is_word or self._configuration is None or re.search(_CREDENTIAL, name):
            return False
        if self._words is None:
            trees = self._configuration.root.walk()
            texts = {file.text for tree in trees for file in tree.module.files}
            self._words = frozenset(re.findall("[a-z]+", "\n".join(texts)))
        return item in self._words

    def learn_replaced(self, before: Value, after: Value) -> None:
        """What a secret takes the place of was one too, though the state may have no mark on it."""
        if isinstance(before, dict) and isinstance(after, dict):
            for key in before.keys() & after.keys():
                self.learn_replaced(before[key], after[key])
        elif isinstance(before, list) and isinstance(after, list):
            moved = set(map(_text_of, after)) - {""}
            for old, new in zip(before, after, strict=False):
                if _text_of(old) not in moved:
                    self.learn_replaced(old, new)
        elif (text := _text_of(after)) and (text in self._texts or any(self._spans(text))):
            self.learn(before, marked=True)

    def _look_for(self, form: str) -> None:
        if len(form) >= _SHORTEST:
            self._size += len(form)
            self._forms.add(form)
            start = form[:_SHORTEST]
            self._lengths[start] = self._lengths.get(start, frozenset()) | {len(form)}

    def has_outgrown(self) -> bool:
        """Whether, since this was first asked, so many have piled up that most must be stale.

        A token that is new at every refresh does that. Nothing here can be forgotten alone, since
        a warm run does not learn again what it reuses: the engine has to start afresh.
        """
        if self._first_size is None:
            self._first_size = self._size
        return self._size > 2 * self._first_size + _SPARE_CHARACTERS

    def redact(self, text: str) -> str:
        if not self._forms:
            return text
        parts, shown = [], 0
        for start, end in sorted(self._spans(text)):
            if start >= shown:
                parts += [text[shown:start], MASK]
            shown = max(shown, end)
        return "".join(parts) + text[shown:]

    def redact_keys(self, text: str) -> str:
        """For addresses, whose types and names are no secrets even if a password is the same."""
        if not self._forms or '["' not in text:
            return text
        return re.sub(rf"\[{_STRING}\]", lambda key: self.redact(key[0]), text)

    def _spans(self, text: str, whole: bool = False) -> Iterator[tuple[int, int]]:
        lengths = self._lengths
        if len(lengths) <= _FEW:
            places = [at for start in tuple(lengths) if start in text for at in _find(start, text)]
        else:
            places = [at for at in range(len(text)) if text[at : at + _SHORTEST] in lengths]
        for at in places:
            for length in lengths[text[at : at + _SHORTEST]]:
                if (found := text[at : at + length]) not in self._forms:
                    continue
                if found not in self._longer:
                    yield at, at + len(found)
                elif not whole:
                    form = self._longer[found]
                    same = takewhile(bool, map(eq, form, text[at : at + len(form)]))
                    yield at, at + sum(same)

    def mark(self, value: Value) -> Value:
        """The value with a mark around each part that holds a secret."""
        if not self._texts:
            return value
        if isinstance(value, dict):
            if any(self.redact(key) != key for key in value):
                return mark(value)
            return rebuilt(value, {key: self.mark(item) for key, item in value.items()})
        if isinstance(value, list):
            marked = rebuilt(value, map(self.mark, value))
            return mark(value) if isinstance(value, Set) and has_sensitive(marked) else marked
        text = _text_of(value)
        return mark(value) if text in self._texts or self.redact(text) != text else value

    def clean(self, diagnostic: Diagnostic) -> Diagnostic:
        where = diagnostic.range
        line = where.source_line if where else None
        if where and line and (self.redact(line) != line or re.search(_WRITTEN_OUT, line)):
            hidden = SourceFile(where.file.name, where.file.text, secret=True)
            where = Range(hidden, where.start, where.end)
        summary, detail = self.redact(diagnostic.summary), self.redact(diagnostic.detail)
        address = self.redact_keys(diagnostic.address)
        return structs.replace(
            diagnostic, summary=summary, detail=detail, range=where, address=address
        )


def _find(part: str, text: str) -> Iterator[int]:
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        yield at


def _forms(text: str, is_derived: bool) -> Iterator[str]:
    """How a secret may turn up. A derived one holds another, whose forms are known already."""
    yield text
    # Output arrives line by line, so each line of a key is a secret too.
    lines = map(str.strip, text.splitlines())
    yield from (line for line in lines if not is_derived or len(line) >= _SHORTEST_PIECE)
    if is_derived or len(text) > _LONGEST_ENCODED:
        return
    data = text.encode(errors="replace")
    if not (text.isascii() and text.isalnum()):
        yield from _escaped(data.decode())
    yield (encoded := b2a_base64(data, newline=False).decode().rstrip("="))
    wrapped = [encoded[at : at + _BASE64_LINE] for at in range(0, len(encoded), _BASE64_LINE)]
    yield from (line for line in wrapped if len(line) >= _SHORTEST_PIECE)
    for offset in range(3):
        # Inside longer data it has one of three alignments, and shares its edges with neighbours.
        whole = data[offset : offset + (len(data) - offset) // 3 * 3]
        if len(piece := b2a_base64(whole, newline=False).decode()) >= _SHORTEST_PIECE:
            yield piece


def _fields(text: str) -> Iterator[str]:
    """The strings of a secret that is written as JSON or an expression, and will be taken apart."""
    if text.lstrip().startswith(("{", "[")):
        for literal, is_key in re.findall(rf"({_STRING})(\s*[:=])?", text):
            with suppress(ValueError, DecodeError):
                if not is_key and len(field := json.decode(literal)) >= _SHORTEST:
                    yield field


def _escaped(text: str) -> Iterator[str]:
    from urllib.parse import quote_plus

    in_json = json.encode(text).decode()[1:-1]
    yield from (in_json, quote(text)[1:-1], repr(text)[1:-1])
    yield re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", in_json)  # As Go writes JSON.
    yield (in_url := quote_plus(text))
    yield in_url.replace("+", "%20")


def _text_of(value: Value) -> str:
    if isinstance(value, str):
        return "" if value in _NO_SECRETS else value
    return str(value) if type(value) is int and abs(value) >= 10 ** (_SHORTEST - 1) else ""
