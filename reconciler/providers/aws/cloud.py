"""The account and region of a provider block, through which resource types call AWS."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct, structs

from reconciler.language.diagnostics import error
from reconciler.providers.aws.cache import AwsCache
from reconciler.providers.aws.errors import AwsError
from reconciler.providers.aws.tags import Tagging

if TYPE_CHECKING:
    from reconciler.providers.aws.client import Api, AwsClients

_T = TypeVar("_T")


class Cloud(Struct, frozen=True, eq=False):
    connection: AwsClients
    region: str
    partition: str
    account: str
    """The account's id, which is empty if the provider block says not to request it."""
    tagging: Tagging
    cache: AwsCache
    deadline: float = 0
    """Until this monotonic time, a call outlasts throttling and server errors."""

    def patient(self, seconds: float) -> Cloud:
        """For the steps of a change, which would be left half done if one of them gave up."""
        return structs.replace(self, deadline=time.monotonic() + seconds)

    @property
    def ec2(self) -> Api:
        return self.connection.api("ec2", self.region, self.cache, self.deadline)

    @property
    def sts(self) -> Api:
        return self.connection.api("sts", self.region, self.cache)

    def arn(self, kind: str, object_id: str, owner: str | None = None) -> str:
        account = self.account if owner is None else owner
        return f"arn:{self.partition}:ec2:{self.region}:{account}:{kind}/{object_id}"

    def attempts(self, seconds: float) -> Iterator[int]:
        return self.cache.pacer.attempts(seconds)

    def retry(
        self, seconds: float, act: Callable[[], _T], passing: Callable[[AwsError], bool]
    ) -> _T:
        """Retries for as long as the failure is a transient one."""
        for _ in self.attempts(seconds):
            try:
                return act()
            except AwsError as failure:
                if not passing(failure):
                    raise
                last = failure
        raise last

    def wait(self, what: str, seconds: float, done: Callable[[], object]) -> None:
        if not any(done() for _ in self.attempts(seconds)):
            raise error("Timed out", f"Waited {seconds:.0f} s for {what}.")
