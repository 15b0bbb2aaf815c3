"""Keeps sensitive text out of what people see, even where Terraform's rules drop the mark.

Marks have to flow exactly as they do in Terraform, or plans would differ. So beside the marks, a
run remembers each string that ever bore one, and each credential in its environment. All that it
shows is searched for those.
"""

from __future__ import annotations

import os
import re
from binascii import b2a_base64
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from urllib.parse import unquote

from msgspec import DecodeError, json, structs

from reconciler.configuration.model import Configuration
from reconciler.engine.secret_index import BEGINNING, SHORTEST, SecretIndex
from reconciler.language.diagnostics import Diagnostic, Range, SourceFile
from reconciler.language.values import Sensitive, Set, Value, has_sensitive, mark, rebuilt

MASK = "(sensitive value)"
_SHORTEST_PIECE = 12
"""For a line of base64, or of a script or document that a secret was put into."""
_LONGEST_ESCAPE = 12
"""The characters that one character of a secret may take up, as `%F0%9F%94%91` does."""
_BASE64_LINE = 76
_LONGEST_ENCODED = 16 * 1024
_NO_SECRETS = ("", "true", "false", "null")
_SPARE_BYTES = 4 * 1024 * 1024
_WRITTEN_OUT = (
    r"""(?i)(password|passphrase|secret|token|(private|secret|access|api)_key|conn_str)"""
    r"""\w{0,40}("?\s*[=:]|\s)[\s\[(]{0,99}["'](?!\$\{)[^\s"]"""
    r"""|://[^/\s"]{1,500}@|\bsensitive"?\s*[=:]"""
)
"""A line of source with a credential in it, which an error may keep from ever being evaluated."""
_VARIABLE_BLOCK = r'(?m)^[ \t]*variable\s+["\w].*(?:\n(?![ \t]*variable\s|\}\s*\n\w+ ").*)*'
_DEFAULT = (
    r"(?m)^[ \t]*default\s*=.*"
    r"(?:\n(?![ \t]{0,4}(?:(?:sensitive|nullable|ephemeral)\s*=|validation\s*\{)).*)*"
)
_MAY_BE_CREDENTIAL = "(?i)pass|pw|secret|token|key|cred|auth|pin|salt|value|result"
_TOKEN = re.compile(r"[\w.-]+")
_STRING = r'"(?:[^"\\\n]|\\.)*"'

_CREDENTIAL_ENDINGS = (
    *("password", "passwd", "passphrase", "secret", "token", "credential", "cred"),
    *("apikey", "accesskey", "secretkey", "privatekey"),
)
_CREDENTIAL_WORDS = ("pass", "sshpass", "pw", "pat", "jwt", "auth", "authorization", "webhook")
_KEY_ENCODINGS = ("data", "pem", "base", "b")
_OTHER_KEYS = (
    *("public", "pub", "host", "config", "cache", "sort", "hash", "range", "partition"),
    *("state", "object", "tag", "kms", "gpg"),
)
_ABOUT_A_CREDENTIAL = (
    *("file", "files", "path", "dir", "sock", "name", "arn", "type", "method", "mode", "ttl"),
    *("length", "version", "helper", "endpoint", "host", "port", "domain", "user", "username"),
    *("region", "enabled", "required", "timeout", "expiration", "expiry"),
)
_SWITCHES = ("use", "skip", "max", "enable", "disable")
_HARMLESS = (
    *("0", "1", "true", "false", "yes", "no", "on", "off", "none", "null"),
    *("test", "testing", "dummy", "fake", "mock"),
)
"""Switches, and the placeholders that emulators of cloud services ask for."""
_SHORTEST_USER_TOKEN = 16
"""The user of a URL without a password is taken for a token from this length on."""


@lru_cache(maxsize=4096)
def is_credential_name(name: str) -> bool:
    """Whether an environment variable or an argument of this name usually holds a credential.

    A name that only says where a credential is, or what it is like, does not: `VAULT_TOKEN_FILE`.
    """
    if name.startswith("TF_TOKEN_"):  # The rest is a host's name, which may end in any word.
        return True
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)]
    if not words or words[0] in _SWITCHES or words[-1] in _ABOUT_A_CREDENTIAL:
        return False
    if "key" in words[1:]:
        at = words.index("key", 1)
        kind, rest = words[at - 1], words[at + 1 :]
        if kind in ("access", "private") or not rest or rest[0] in _KEY_ENCODINGS:
            return kind not in _OTHER_KEYS
    return "pwd" in words[1:] or any(
        word in _CREDENTIAL_WORDS or word.removesuffix("s").endswith(_CREDENTIAL_ENDINGS)
        for word in words
    )


def credentials_in(environment: Mapping[str, str]) -> Iterator[str]:
    """The values that are named like credentials, and the passwords inside the other values."""
    for name, value in environment.items():
        inside = list(credentials_inside(name, value))
        # A key file in JSON also holds names, such as its project's, which plans have to show.
        is_document = inside and value.lstrip().startswith("{")
        if is_credential_name(name) and not is_document and not _is_path(value):
            inside.append(value)
        yield from (text for text in inside if text.strip().lower() not in _HARMLESS)


def credentials_inside(name: str, value: str) -> Iterator[str]:
    """The passwords and tokens in a URL, a connection string or a JSON document."""
    if "@" in value:
        url = f"//{value}" if name.lower().endswith(("proxy", "dsn")) else value
        for user, password in re.findall(r"//([^\s:/@]*+)(?::(?!//)((?:(?!://)\S)*))?@", url):
            if not re.match(r"[0-9]+/", password):  # That is a port, and the "@" is in the path.
                token = user if len(user) >= _SHORTEST_USER_TOKEN else ""
                yield from filter(None, [password or token, unquote(password)])
    if "=" in value:
        setting = r"""(?<![\w.*-])([\w-]++)=(?=('[^']*'|"[^"]*"|[^\s;&]*))"""
        for key, text in re.findall(setting, value):
            if (key.lower() in ("pwd", "sig") or is_credential_name(key)) and not _is_path(text):
                yield text.strip("'\"")
    if value.lstrip().startswith("{"):
        for key, literal in re.findall(rf'"(\w+)"\s*[:=]\s*({_STRING})', value):
            with suppress(ValueError, DecodeError):
                if is_credential_name(key) and not key.endswith(("_uri", "_url")):
                    yield json.decode(literal)


def _is_path(value: str) -> bool:
    """A key in base64 may begin with a slash too, but the folder that it names does not exist."""
    folder = os.path.dirname(value)
    if value.startswith(("~/", "./", "../")):
        return True
    return value.startswith("/") and os.path.exists(folder if folder.strip("/") else value)


class Secrets:
    """One thread learns, and any may redact."""

    def __init__(self) -> None:
        self.has_unmarked = False
        """Whether any came from the settings or the environment, which the state cannot tell."""
        self.first_new: dict[str, str] = {}
        """For a long secret that is derived or begins like an earlier one: the shortest beginning
        of it that was not masked before."""
        self._texts: set[str] = set()
        self._index = SecretIndex()
        self._first_size: int | None = None
        self._environment: Mapping[str, str] = {}
        self._configuration: Configuration | None = None
        self._words: frozenset[str] | None = None

    def learn_given(self, texts: Iterable[str], environment: Mapping[str, str]) -> None:
        """Remembers the secrets of a stack's settings and the credentials in its environment."""
        if environment != self._environment:
            self._environment = dict(environment)
            texts = [*texts, *credentials_in(environment)]
        for text in texts:
            self.has_unmarked = True
            self.learn(text, marked=True)

    def use(self, configuration: Configuration) -> None:
        if configuration is not self._configuration:
            self._configuration, self._words = configuration, None

    def learn(self, value: Value, marked: bool = False) -> None:
        """Remembers the marked strings and numbers in a value."""
        if isinstance(value, Sensitive):
            self.learn(value.value, marked=True)
        elif marked and isinstance(value, dict):
            for name, item in value.items():
                if not self._is_ordinary_word(name, item):
                    self.learn(item, marked)
        elif isinstance(value, dict | list):
            if marked or has_sensitive(value):
                for item in value.values() if isinstance(value, dict) else value:
                    self.learn(item, marked)
        elif marked and (text := _text_of(value)) and text not in self._texts:
            self._texts.add(text)
            # A single word, such as `sk-prod-4f9a`, holds another secret only by chance.
            is_derived = not _TOKEN.fullmatch(text) and bool(self._index.spans(text, whole=True))
            if len(text) > BEGINNING and (known := self._known_length(text, is_derived)):
                self.first_new[text] = text[: known + 1]
            for form in set(_forms(text, is_derived)):
                # A derived secret may well begin with ordinary text.
                self._index.add(form, by_beginning=not is_derived)
            for field in () if is_derived else _fields(text):
                self.learn(field, marked=True)

    def _known_length(self, text: str, is_derived: bool) -> int:
        """Up to what length a new secret's beginning changes nothing, if beyond `BEGINNING`."""
        spans = [(0, len(text))] if is_derived else self._index.spans(text)
        return max((end for start, end in spans if not start and end >= BEGINNING), default=0)

    def _is_ordinary_word(self, name: str, item: Value) -> bool:
        """Such as `tenancy = "default"` or `size = 20` in an object that is marked as a whole."""
        if type(item) is int and abs(item) < 100:
            return not re.search(_MAY_BE_CREDENTIAL, name)
        is_word = isinstance(item, str) and item.isalpha() and item.islower()
        if not is_word or self._configuration is None or re.search(_MAY_BE_CREDENTIAL, name):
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
        elif (text := _text_of(after)) and (text in self._texts or self._index.spans(text)):
            self.learn(before, marked=True)

    @property
    def texts(self) -> frozenset[str]:
        """All that have been learned, as they were written."""
        return frozenset(self._texts)

    def inside(self, text: str) -> set[str]:
        """Those that stand in the text as they were written."""
        return self._texts & {text[slice(*span)] for span in self._index.spans(text, whole=True)}

    @property
    def count(self) -> int:
        return len(self._texts)

    def has_outgrown(self) -> bool:
        """Whether, since this was first asked, so many have piled up that most must be stale.

        A token that is new at every refresh does that. Nothing here can be forgotten alone, since
        a warm run does not learn again what it reuses: the engine has to start afresh.
        """
        if self._first_size is None:
            self._first_size = self._index.size
        return self._index.size > 2 * self._first_size + _SPARE_BYTES

    def redact(self, text: str) -> str:
        if not self._texts:
            return text
        if text.strip() in self._texts:
            return text.replace(text.strip(), MASK) if text.strip() else text
        parts, shown = [], 0
        for start, end in sorted(self._index.spans(text)):
            if start >= shown:
                parts += [text[shown:start], MASK]
            shown = max(shown, end)
        return "".join(parts) + text[shown:]

    def may_be_in(self, form: str, whole: bool) -> bool:
        """A quick test of a text that `searchable` has prepared. `whole` leaves out beginnings."""
        return self._index.may_be_in(form, whole)

    def redact_line(self, line: str, cut_mark: str) -> str:
        """For a line of output, which ends in `cut_mark` if the rest of it was dropped."""
        if not self._texts or not line.endswith(cut_mark):
            return self.redact(line)
        # The cut may have left too little of a secret for it to be recognized.
        return self.redact(line.removesuffix(cut_mark))[: -BEGINNING * _LONGEST_ESCAPE] + cut_mark

    def redact_unfinished(self, start: str) -> str:
        """For a line that is still being written, and may have stopped inside a secret."""
        return self.redact(start[: self._index.safe_length(start)]) if self._texts else start

    def redact_keys(self, text: str) -> str:
        """For addresses, whose types and names are no secrets even if a password is the same."""
        if not self._texts or '["' not in text:
            return text
        return re.sub(rf"\[{_STRING}\]", lambda key: f'["{self.redact(key[0][2:-2])}"]', text)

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
        if where and line and self._is_secret_line(where, line):
            hidden = SourceFile(where.file.name, where.file.text, secret=True)
            where = Range(hidden, where.start, where.end)
        summary, detail = self.redact(diagnostic.summary), self.redact(diagnostic.detail)
        address = self.redact_keys(diagnostic.address)
        return structs.replace(
            diagnostic, summary=summary, detail=detail, range=where, address=address
        )

    def _is_secret_line(self, where: Range, line: str) -> bool:
        if self.redact(line) != line or re.search(_WRITTEN_OUT, line):
            return True
        return any(start <= where.start < end for start, end in _sensitive_defaults(where.file))


@lru_cache(maxsize=8)
def _sensitive_defaults(file: SourceFile) -> list[tuple[int, int]]:
    """The lines of sensitive variables' defaults, found by layout since the file may not parse."""
    spans = []
    for block in re.finditer(_VARIABLE_BLOCK, file.text):
        if re.search(r"\bsensitive\s*=\s*true", block[0]):
            found = re.compile(_DEFAULT).finditer(file.text, *block.span())
            spans += [default.span() for default in found]
    return spans


def _forms(text: str, is_derived: bool) -> Iterator[str]:
    """How a secret may turn up. A derived one holds another, whose forms are known already."""
    yield text
    # Output arrives line by line, so each line of a key is a secret too.
    lines = map(str.strip, text.splitlines())
    yield from (line for line in lines if not is_derived or len(line) >= _SHORTEST_PIECE)
    if is_derived or len(text) > _LONGEST_ENCODED:
        return
    if len(text) >= _SHORTEST_PIECE:  # Servers fold the case of what they take for a name.
        yield from (text.lower(), text.upper())
    data = text.encode(errors="replace")
    # A secret that is encoded as part of a document was usually escaped for JSON first.
    for plain in {data, json.encode(data.decode())[1:-1]}:
        for encoded in _base64_forms(plain):
            yield from (encoded, encoded.replace("+", "-").replace("/", "_"))


def _base64_forms(data: bytes) -> Iterator[str]:
    if len(data) < SHORTEST:
        return
    yield (encoded := b2a_base64(data, newline=False).decode().rstrip("="))
    wrapped = [encoded[at : at + _BASE64_LINE] for at in range(0, len(encoded), _BASE64_LINE)]
    yield from (line for line in wrapped if len(line) >= _SHORTEST_PIECE)
    for offset in range(3):
        # Inside longer data it has one of three alignments, and shares its edges with neighbours.
        shifted = b2a_base64(bytes(offset) + data).decode()
        yield shifted[(8 * offset + 5) // 6 : 8 * (offset + len(data)) // 6]


def _fields(text: str) -> Iterator[str]:
    """The strings of a secret that is written as JSON or an expression, and will be taken apart."""
    if text.lstrip().startswith(("{", "[")):
        for literal, is_key in re.findall(rf"({_STRING})(\s*[:=])?", text):
            with suppress(ValueError, DecodeError):
                if not is_key and len(field := json.decode(literal)) >= SHORTEST:
                    yield field


def _text_of(value: Value) -> str:
    if isinstance(value, str):
        return "" if value in _NO_SECRETS else value
    # Every plan is full of single digits, so masking one would only point it out.
    return text if type(value) in (int, Decimal) and len(text := str(value)) > 1 else ""
