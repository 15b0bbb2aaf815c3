"""Who holds a lock, in the fields that Terraform writes and shows."""

from __future__ import annotations

import os
import pwd
from datetime import UTC, datetime

from msgspec import Struct, json

from reconciler.state.encoding import COMPATIBLE_VERSION


class LockInfo(
    Struct, frozen=True, rename=lambda name: "ID" if name == "id" else name.capitalize()
):
    id: str
    operation: str = ""
    info: str = ""
    who: str = ""
    version: str = ""
    created: str = ""
    path: str = ""

    @staticmethod
    def new(operation: str, who: str, info: str, path: str) -> LockInfo:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return LockInfo(
            random_id(), operation, info, who or current_user(), COMPATIBLE_VERSION, now, path
        )

    @staticmethod
    def decode(data: bytes | str) -> LockInfo | None:
        try:
            return json.decode(data, type=LockInfo)
        except (ValueError, RecursionError):
            return None

    def encode(self) -> bytes:
        """Encodes as Go does, since `tofu force-unlock` deletes only a matching DynamoDB lock."""
        data = json.encode(self)
        for character in b"<>&":
            data = data.replace(bytes([character]), b"\\u%04x" % character)
        return data

    def describe(self) -> str:
        facts = [self.operation, self.created and f"since {self.created}", f"lock ID {self.id}"]
        return f"{self.who or 'someone'} ({', '.join(filter(None, facts))})"


def random_id() -> str:
    digits = os.urandom(16).hex()
    return "-".join([digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])


def current_user() -> str:
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        # A container may run under any user id.
        user = str(os.getuid())
    return f"{user}@{os.uname().nodename}"
