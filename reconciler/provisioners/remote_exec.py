"""`remote-exec`: uploads scripts to another machine, and runs them in turn."""

from __future__ import annotations

import codecs
import os
from collections.abc import Sequence

from reconciler.language.diagnostics import Diagnostic, checked, error
from reconciler.language.schema import AttributeSchema, BlockSchema
from reconciler.language.types import STRING, list_of
from reconciler.language.values import Null, Object
from reconciler.provisioners.arguments import exactly_one, text, texts, unix_lines
from reconciler.provisioners.base import Invocation, Provisioner, ProvisionerSession
from reconciler.provisioners.output import LineWriter
from reconciler.provisioners.remote import RemoteRunner
from reconciler.provisioners.transport import Transport, TransportError
from reconciler.provisioners.uploads import Upload, find_source, unreadable
from reconciler.system.limits import MIB, REMOTE_SCRIPT_BYTES


class RemoteExec(Provisioner):
    needs_connection = True
    script_arguments = ("script", "scripts")
    schema = BlockSchema(
        {
            "inline": AttributeSchema(list_of(STRING), optional=True),
            "script": AttributeSchema(STRING, optional=True),
            "scripts": AttributeSchema(list_of(STRING), optional=True),
        }
    )

    def validate(self, config: Object) -> Sequence[Diagnostic]:
        nulls = [
            Diagnostic(
                "Invalid remote-exec provisioner", f"{name} must not contain null.", path=(name,)
            )
            for name, value in config.items()
            if isinstance(value, list) and any(isinstance(item, Null) for item in value)
        ]
        return nulls or exactly_one(config, "remote-exec", ("inline", "script", "scripts"))

    def command(self, config: Object) -> str:
        lines = [*texts(config, "inline"), *texts(config, "scripts")]
        return "\n".join(lines) or text(config, "script")

    def run(self, invocation: Invocation, session: ProvisionerSession) -> None:
        checked(self.validate(invocation.config))
        remote = RemoteRunner("remote-exec", invocation, session)
        scripts = _scripts(invocation.config, session, remote)

        def run_all(transport: Transport) -> None:
            output = LineWriter(invocation)
            for name, script in scripts:
                remote.deadline.check()
                path = remote.options.script_path.replace(
                    "%RAND%", str(int.from_bytes(os.urandom(6)))
                )
                with output:
                    status = transport.run_script(script, path, output, remote.deadline)
                if status:
                    raise TransportError(f"{name} ended with exit status {status}{_hint(status)}")

        remote.run("Running commands", run_all)


def _hint(status: int) -> str:
    if status != 126:
        return ""
    return ". If its directory is mounted noexec, set script_path in the connection"


def _scripts(
    config: Object, session: ProvisionerSession, remote: RemoteRunner
) -> list[tuple[str, bytes]]:
    """Reads all scripts first, so that none runs if one is missing. Each comes with a name."""
    windows = remote.connection.windows
    if isinstance(config.get("inline"), list):
        script = "".join(f"{unix_lines(line)}\n" for line in texts(config, "inline"))
        inline = (
            script.replace("\n", "\r\n").encode() if windows else _with_shebang(script.encode())
        )
        return [("the inline script", inline)]
    single = isinstance(config.get("script"), str)
    scripts = []
    for path in [text(config, "script")] if single else texts(config, "scripts"):
        content = _read(path, session, remote)
        scripts.append((path, content if windows else _with_shebang(_as_saved_on_unix(content))))
    return scripts


def _read(path: str, session: ProvisionerSession, remote: RemoteRunner) -> bytes:
    source = find_source(path, session, remote.deadline) if path else None
    if not isinstance(source, Upload):
        raise error("Invalid remote-exec provisioner", f'The script "{path}" is not a file.')
    if source.size > REMOTE_SCRIPT_BYTES:
        raise unreadable(
            path,
            f"a script may have at most {REMOTE_SCRIPT_BYTES // MIB} MiB. "
            "Send it with the file provisioner, and run it from inline",
        )
    return b"".join(source.pieces(MIB))


def _as_saved_on_unix(script: bytes) -> bytes:
    script = script.removeprefix(codecs.BOM_UTF8)
    return (
        script.replace(b"\r\n", b"\n") if script.count(b"\n") == script.count(b"\r\n") else script
    )


def _with_shebang(script: bytes) -> bytes:
    return script if script.startswith(b"#!") else b"#!/bin/sh\n" + script
