"""`file`: copies a file, a directory or some text to another machine."""

from __future__ import annotations

from collections.abc import Sequence

from reconciler.language.diagnostics import Diagnostic, checked, error
from reconciler.language.schema import AttributeSchema, BlockSchema
from reconciler.language.types import STRING
from reconciler.language.values import Object
from reconciler.provisioners.arguments import exactly_one, text
from reconciler.provisioners.base import Invocation, Provisioner, ProvisionerSession
from reconciler.provisioners.remote import RemoteRunner
from reconciler.provisioners.uploads import Tree, Upload, find_source


class FileProvisioner(Provisioner):
    needs_connection = True
    upload_arguments = ("source",)
    schema = BlockSchema(
        {
            "source": AttributeSchema(STRING, optional=True),
            "content": AttributeSchema(STRING, optional=True),
            "destination": AttributeSchema(STRING, required=True),
        }
    )

    def validate(self, config: Object) -> Sequence[Diagnostic]:
        return exactly_one(config, "file", ("source", "content"))

    def run(self, invocation: Invocation, session: ProvisionerSession) -> None:
        config = invocation.config
        checked(self.validate(config))
        remote = RemoteRunner("file", invocation, session)
        destination = _path(config, "destination")
        if isinstance(content := config.get("content"), str):
            source: Upload | Tree = Upload.of("tf-file-content", content.encode())
        else:
            source = find_source(_path(config, "source"), session, remote.deadline)
        remote.run("The upload", lambda link: link.upload(source, destination, remote.deadline))


def _path(config: Object, name: str) -> str:
    path = text(config, name)
    if not path or "\0" in path:
        detail = f"The {name} must be a path: not empty, and without a NUL character."
        raise error("Invalid file provisioner", detail, path=(name,))
    return path
