"""`hashicorp/local`. Relative paths start at the stack's directory."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from typing import ClassVar
from unicodedata import normalize

from reconciler.language.diagnostics import AttributePath, Diagnostic, error, warning
from reconciler.language.schema import AttributeSchema, BlockSchema
from reconciler.language.types import BOOL, STRING
from reconciler.language.values import Null, Object, Unknown, Value
from reconciler.providers.base import ProviderObject, ReadResult
from reconciler.providers.builtin.simple import (
    COMPUTED_STRING,
    OPTIONAL_STRING,
    REQUIRED_STRING,
    UNKNOWN_STRING,
    SimpleDataSource,
    SimpleFunction,
    SimpleProvider,
    SimpleResource,
)
from reconciler.providers.request import ProviderRequest

_CHUNK = 1 << 16
_PERMISSIONS = ("file_permission", "directory_permission")
_SECRET = AttributeSchema(STRING, optional=True, sensitive=True)
_FILE_ERRORS = (OSError, ValueError)
"""A path with a NUL character in it raises ValueError."""


def _checksums(content: bytes) -> dict[str, str]:
    sha1 = hashlib.sha1(content, usedforsecurity=False).hexdigest()
    sha256, sha512 = hashlib.sha256(content).digest(), hashlib.sha512(content).digest()
    return {
        "id": sha1,
        "content_md5": hashlib.md5(content, usedforsecurity=False).hexdigest(),
        "content_sha1": sha1,
        "content_sha256": sha256.hex(),
        "content_sha512": sha512.hex(),
        "content_base64sha256": b64encode(sha256).decode(),
        "content_base64sha512": b64encode(sha512).decode(),
    }


_CHECKSUMS = dict.fromkeys(_checksums(b""), COMPUTED_STRING)
_UNKNOWN_CHECKSUMS = dict.fromkeys(_CHECKSUMS, UNKNOWN_STRING)


def _path(name: Value, stack: ProviderRequest) -> str:
    text = str(name)
    return text if text.startswith("/") or not text else f"{stack.directory}/{text}"


def _failure(verb: str, name: Value, problem: Exception) -> str:
    return f'Cannot {verb} "{name}": {getattr(problem, "strerror", None) or problem}.'


def _read_file(values: Object, argument: str, summary: str, stack: ProviderRequest) -> bytes:
    try:
        with open(_path(values[argument], stack), "rb") as file:
            return file.read()
    except _FILE_ERRORS as problem:
        detail = _failure("read", values[argument], problem)
        raise error(summary, detail, path=(argument,)) from None


def _make_directories(path: str, mode: int) -> None:
    """Unlike `os.makedirs`, gives the mode to every directory that it makes."""
    if path and not os.path.exists(path):
        _make_directories(os.path.dirname(path), mode)
        os.makedirs(path, mode, exist_ok=True)


class LocalFile(SimpleResource):
    def __init__(self, permission: str, **contents: AttributeSchema) -> None:
        self._default_permission = permission
        self._sources = (*contents, "source")
        self._arguments = ("filename", *self._sources, *_PERMISSIONS)
        self.block = BlockSchema(
            {
                "filename": REQUIRED_STRING,
                "source": OPTIONAL_STRING,
                **contents,
                **dict.fromkeys(
                    _PERMISSIONS, AttributeSchema(STRING, optional=True, computed=True)
                ),
                **_CHECKSUMS,
            }
        )

    def validate(self, config: Object) -> Sequence[Diagnostic]:
        problems = []
        given = [name for name in self._sources if type(config[name]) is not Null]
        if len(given) != 1 and not any(type(config[name]) is Unknown for name in given):
            detail = f"Exactly one of these must be set: {', '.join(self._sources)}."
            path = tuple(given[1:2])
            problems.append(Diagnostic("Invalid Attribute Combination", detail, path=path))
        if type(config.get("sensitive_content")) is str:
            detail = "Use the local_sensitive_file resource in place of sensitive_content."
            problems.append(warning("Attribute Deprecated", detail))
        for name in _PERMISSIONS:
            mode = config[name]
            if isinstance(mode, str) and not re.fullmatch("[0+]?[0-7]{3}", mode):
                detail = 'A permission is three or four octal digits, from "0000" to "0777".'
                summary = "Invalid File Permission String Value"
                problems.append(Diagnostic(summary, detail, path=(name,)))
        return problems

    def read(self, prior: ProviderObject, stack: ProviderRequest) -> ReadResult:
        name = prior.value["filename"]
        digest = hashlib.sha1(usedforsecurity=False)
        try:
            # A pipe in the file's place must not hang the run.
            descriptor = os.open(_path(name, stack), os.O_RDONLY | os.O_NONBLOCK)
            try:
                while chunk := os.read(descriptor, _CHUNK):
                    digest.update(chunk)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            return ReadResult(None)
        except _FILE_ERRORS as problem:
            failure = Diagnostic("Read local file error", _failure("read", name, problem))
            return ReadResult(prior, diagnostics=[failure])
        same = digest.hexdigest() == prior.value["id"]
        return ReadResult(prior) if same else ReadResult(None, altered=True)

    def plan(
        self, prior: Object | None, proposed: Object, config: Object
    ) -> tuple[Object, Sequence[AttributePath]]:
        planned = Object(proposed, **_UNKNOWN_CHECKSUMS)
        for name in _PERMISSIONS:
            if type(config[name]) is Null:
                planned[name] = self._default_permission
        if prior is None:
            return planned, ()
        changed = [(name,) for name in self._arguments if planned[name] != prior[name]]
        return (planned, changed) if changed else (prior, ())

    def write(self, planned: Object, stack: ProviderRequest) -> Object:
        content = self._content(planned, stack)
        path = _path(planned["filename"], stack)
        file_mode, directory_mode = (int(str(planned[name]), 8) for name in _PERMISSIONS)
        try:
            _make_directories(os.path.normpath(os.path.dirname(path)), directory_mode)
            with open(path, "wb", opener=lambda name, how: os.open(name, how, file_mode)) as file:
                file.write(content)
        except _FILE_ERRORS as problem:
            detail = _failure("write", planned["filename"], problem)
            raise error("Create local file error", detail, path=("filename",)) from None
        return Object(planned, **_checksums(content))

    def _content(self, planned: Object, stack: ProviderRequest) -> bytes:
        if isinstance(encoded := planned["content_base64"], str):
            try:
                return b64decode(encoded.replace("\r", "").replace("\n", ""), validate=True)
            except ValueError:
                detail = "content_base64 is not valid base64."
                raise error("Create local file error", detail, path=("content_base64",)) from None
        if isinstance(planned["source"], str):
            return _read_file(planned, "source", "Create local file error", stack)
        texts = (planned.get("sensitive_content"), planned["content"])
        return next((text for text in texts if isinstance(text, str)), "").encode()

    def delete(self, prior: Object, stack: ProviderRequest) -> Sequence[Diagnostic]:
        try:
            os.remove(_path(prior["filename"], stack))
        except FileNotFoundError:
            pass
        except _FILE_ERRORS as problem:
            # The real provider silently forgets such a file as well.
            return [warning("File was left behind", _failure("delete", prior["filename"], problem))]
        return ()


def _read_data_source(config: Object, stack: ProviderRequest, address: str) -> Mapping[str, Value]:
    content = _read_file(config, "filename", "Read local file data source error", stack)
    return {
        "content": normalize("NFC", content.decode(errors="replace")),
        "content_base64": b64encode(content).decode(),
        **_checksums(content),
    }


def _data_source(sensitive: bool) -> SimpleDataSource:
    content = AttributeSchema(STRING, computed=True, sensitive=sensitive)
    attributes = {"filename": REQUIRED_STRING, "content": content, "content_base64": content}
    return SimpleDataSource(BlockSchema(attributes | _CHECKSUMS), _read_data_source)


def _direxists(name: str, stack: ProviderRequest) -> bool:
    try:
        mode = os.stat(os.path.normpath(_path(name or ".", stack))).st_mode
    except FileNotFoundError:
        return False
    except _FILE_ERRORS as problem:
        raise error("Invalid function argument", _failure("look at", name, problem)) from None
    if not stat.S_ISDIR(mode):
        raise error("Invalid function argument", f'"{name}" exists, but is not a directory.')
    return True


class Local(SimpleProvider):
    releases = (
        *("2.9.0", "2.8.0", "2.7.0", "2.6.2", "2.6.1", "2.6.0"),
        *("2.5.3", "2.5.2", "2.5.1", "2.5.0", "2.4.1", "2.4.0"),
    )
    plugin_only = frozenset({"local_command"})
    resources: ClassVar = {
        "local_file": LocalFile(
            "0777",
            content=OPTIONAL_STRING,
            sensitive_content=AttributeSchema(
                STRING, optional=True, sensitive=True, deprecated=True
            ),
            content_base64=OPTIONAL_STRING,
        ),
        "local_sensitive_file": LocalFile("0700", content=_SECRET, content_base64=_SECRET),
    }
    data_sources: ClassVar = {
        "local_file": _data_source(sensitive=False),
        "local_sensitive_file": _data_source(sensitive=True),
    }
    functions: ClassVar = {"direxists": SimpleFunction(STRING, BOOL, _direxists)}
