"""One plugin process, from handshake to exit."""

from __future__ import annotations

import os
import select
import shutil
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Lock, Thread
from typing import IO, Any

import grpc
from google.protobuf.message import DecodeError

from reconciler.language.diagnostics import Diagnostic, DiagnosticError, error
from reconciler.providers.install.packages import Package
from reconciler.providers.plugins.log import MAX_LINE_BYTES, PluginLog, log_level
from reconciler.providers.plugins.messages import PROTOCOLS, STOP, Fields, Response, Rpc
from reconciler.providers.request import LogRecord
from reconciler.system import processes

_COOKIE = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2"
_START_SECONDS = 60
_EXIT_SECONDS = 2
_LINE_BYTES = 4096
_SHOWN_LINES = 40
_SOCKET_DIRECTORY_BYTES = 60
"""The longest directory name for sockets, whose whole path has to fit in about 100 bytes."""
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_send_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.default_authority", "localhost"),
)


class UnimplementedError(DiagnosticError):
    """The plugin is older than the call."""


class Process:
    def __init__(self, package: Package, directory: Path, environment: Mapping[str, str]) -> None:
        self._name = f"{package.address} {package.version}"
        self._output: deque[str] = deque(maxlen=_SHOWN_LINES)
        level = log_level(environment)
        self._log = PluginLog(str(package.address), level) if level else None
        self._methods: dict[str, Any] = {}
        self._channel: Any = None
        self._guard = ExitStack()
        self._ending = Lock()
        short = len(os.fsencode(tempfile.gettempdir())) < _SOCKET_DIRECTORY_BYTES
        self._sockets = tempfile.mkdtemp(prefix="plugin-", dir=None if short else "/tmp")
        try:
            self._child = processes.start(
                [package.executable],
                _environment(environment, package.address.type, self._sockets),
                cwd=directory,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as problem:
            shutil.rmtree(self._sockets, ignore_errors=True)
            detail = f"{problem.filename or package.executable}: {problem.strerror}."
            raise error(f"Cannot start the provider {self._name}", detail) from None
        try:
            self._guard.enter_context(processes.guarded(self._child, self._sockets))
            self._stderr = _in_background(self._collect, self._child.stderr)
            self._connect()
        except BaseException:
            self.kill()
            self.end()
            raise
        self.pid = self._child.pid
        self.active_at = time.monotonic()
        """When it started, or last ended a call."""

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def call(
        self, rpc: Rpc[Fields, Response], /, *args: Fields.args, **fields: Fields.kwargs
    ) -> Response:
        """Raises DiagnosticError if no answer came."""
        try:
            request = rpc.request(*args, **fields).SerializeToString()
            return rpc.response.FromString(self._method(rpc.paths[self.protocol])(request))
        except grpc.RpcError as failure:
            if failure.code() is grpc.StatusCode.UNIMPLEMENTED:
                detail = f"{self._name} does not implement {rpc.name}."
                raise UnimplementedError(Diagnostic("Provider is too old", detail)) from None
            raise self._lost(f"during {rpc.name}", failure.details() or "") from None
        except (DecodeError, ValueError) as failure:
            # gRPC raises the second for a channel that another thread has closed.
            raise self._lost(f"during {rpc.name}", str(failure)) from None
        finally:
            self.active_at = time.monotonic()

    def stop(self) -> None:
        """Asks running calls to end early, without waiting."""

        def ask() -> None:
            with suppress(DiagnosticError):
                self.call(STOP)

        _in_background(ask)

    def take_log(self) -> list[LogRecord]:
        return self._log.take() if self._log else []

    def kill(self) -> None:
        if self.alive:
            processes.kill_group(self._child)

    def end(self) -> None:
        with self._ending:
            if self._channel and self.alive:
                # The plugin exits without answering, so success looks like an error.
                with suppress(grpc.RpcError):
                    shutdown = self._channel.unary_unary("/plugin.GRPCController/Shutdown")
                    shutdown(b"", timeout=_EXIT_SECONDS)
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(_EXIT_SECONDS)
            self.kill()
            self._child.wait()
            self._guard.close()
            if self._channel:
                self._channel.close()
            shutil.rmtree(self._sockets, ignore_errors=True)

    def _connect(self) -> None:
        stdout = self._child.stdout
        assert stdout
        waiting = select.poll()
        waiting.register(stdout, select.POLLIN)
        ready = waiting.poll(_START_SECONDS * 1000)
        line = os.read(stdout.fileno(), _LINE_BYTES).decode(errors="replace") if ready else ""
        _in_background(self._collect, stdout)
        match line.partition("\n")[0].strip().split("|"):
            case ["1", version, "unix", socket, "grpc", *_] if version in map(str, PROTOCOLS):
                self.protocol = int(version)
            case _ if line:
                reason = f"It answered {line.strip()[:200]!r}, which is not protocol 5 or 6."
                raise self._lost("to start", reason)
            case _:
                raise self._lost("to start", "It did not answer.")
        self._channel = grpc.insecure_channel(f"unix:{socket}", _CHANNEL_OPTIONS)
        # What a plugin prints goes to this stream, and blocks the plugin if nobody takes it.
        _in_background(_discard, self._channel.unary_stream("/plugin.GRPCStdio/StreamStdio")(b""))

    def _method(self, path: str) -> Any:
        if path not in self._methods:
            self._methods[path] = self._channel.unary_unary(path)
        return self._methods[path]

    def _collect(self, pipe: IO[bytes]) -> None:
        """Keeps the last lines, or the first of a panic. No log lines: they may hold secrets."""
        panicked = logging = continued = False
        with pipe:
            while line := pipe.readline(MAX_LINE_BYTES if self._log else _LINE_BYTES):
                is_cut = len(line) == MAX_LINE_BYTES and not line.endswith(b"\n")
                if self._log and not continued:
                    # A part of a secret could not be recognized, so no part of a line is shown.
                    self._log.add(b"[WARN] A very long line is left out." if is_cut else line)
                continued, logging = is_cut, logging or line.startswith(b'{"@')
                if not panicked and line.startswith((b"panic:", b"fatal error:")):
                    panicked = True
                    self._output.clear()
                if not logging and not (panicked and len(self._output) == _SHOWN_LINES):
                    self._output.append(line[:_LINE_BYTES].decode(errors="replace").rstrip())
                logging = logging and not line.endswith(b"\n")

    def _lost(self, when: str, reason: str) -> DiagnosticError:
        with suppress(subprocess.TimeoutExpired):
            status = self._child.wait(_EXIT_SECONDS)
            self._stderr.join(_EXIT_SECONDS)
            ended = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            reason = f"It {ended}." + (f" {reason}" if when == "to start" else "")
        output = "\n".join(self._output.copy()).strip()
        detail = f"{self._name} failed {when}. {reason}"
        return error("Provider failed", f"{detail} Its output:\n\n{output}" if output else detail)


def _environment(given: Mapping[str, str], type_name: str, sockets: str) -> dict[str, str]:
    # A plugin logs everything unless it is told a level, which doubles the cost of a call.
    levels = ("TF_LOG_SDK", f"TF_LOG_PROVIDER_{type_name.upper().replace('-', '_')}")
    unwanted = ("PLUGIN_CLIENT_CERT", "PLUGIN_MULTIPLEX_GRPC")
    return {
        **dict.fromkeys(levels, log_level(given) or "off"),
        **{name: value for name, value in given.items() if name not in unwanted},
        "TF_PLUGIN_MAGIC_COOKIE": _COOKIE,
        "PLUGIN_PROTOCOL_VERSIONS": ",".join(map(str, PROTOCOLS)),
        "PLUGIN_UNIX_SOCKET_DIR": sockets,
    }


def _in_background(function: Any, *arguments: Any) -> Thread:
    thread = Thread(target=function, args=arguments, name="plugin", daemon=True)
    thread.start()
    return thread


def _discard(stream: Iterable[bytes]) -> None:
    with suppress(grpc.RpcError):
        deque(stream, maxlen=0)
