"""Calls EC2 and STS, with the retries that are safe for each kind of call.

botocore's own retries are off. They would repeat a create whose answer was lost, and they cannot
be interrupted. This module is slow to import, so only a configured provider imports it.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any, TypeVar

from botocore import exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError

from reconciler.providers.aws.cache import AwsCache
from reconciler.providers.aws.describing import Describe
from reconciler.providers.aws.errors import AwsError, UnansweredError
from reconciler.providers.aws.fields import Plain
from reconciler.system.aws import AWS_ERRORS, AwsSession

FILTER_VALUES = 190
"""EC2 refuses a call whose filters have more than 200 values in all."""
PARALLEL_READS = 8
THROTTLED_RETRIES = 25
FAILED_RETRIES = 6
OWN_LAG_SECONDS = 300.0
"""How long an object that this stack just made may be unknown to another call."""
FOREIGN_LAG_SECONDS = 10.0
PROFILE_LAG_SECONDS = 120.0

_THROTTLED = {
    "EC2ThrottledException",
    "PriorRequestNotComplete",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
}
_STALE_CREDENTIALS = {"AuthFailure", "ExpiredToken", "InvalidClientTokenId", "RequestExpired"}
_PROFILE_LAG = ("Invalid IAM Instance Profile", "has no associated IAM Roles")
_NEVER_SENT = (
    exceptions.ConnectTimeoutError,
    exceptions.EndpointConnectionError,
    exceptions.ProxyConnectionError,
)
_CUT_OFF = (exceptions.HTTPClientError, exceptions.IncompleteReadError, exceptions.SSLError)
_DONE_ALREADY = {
    "InvalidPermission.Duplicate",
    "InvalidPermission.NotFound",
    "InvalidRoute.NotFound",
    "Resource.AlreadyAssociated",
    "RouteAlreadyExists",
}
"""After a request whose answer was lost, these refusals of its repeat mean that it worked."""
_UNREACHABLE = "Unreachable"
_T = TypeVar("_T")
_R = TypeVar("_R")


def _action(operation: str) -> str:
    return operation.title().replace("_", "")


class AwsClients:
    """One set of credentials, with a client for each service and region that is used."""

    def __init__(self, session: AwsSession, max_retries: int | None) -> None:
        self.max_retries = max_retries
        self.stale = False
        """AWS refused the credentials, so the next run looks for them again."""
        self._session = session
        self._clients: dict[tuple[str, str], Any] = {}
        self._lock = Lock()
        # Timestamps stay text: nothing computes with them, and parsing them slows a read.
        session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)

    def api(self, service: str, region: str, cache: AwsCache, deadline: float = 0) -> Api:
        return Api(self, service, region, cache, deadline)

    def send(self, service: str, region: str, operation: str, arguments: Plain) -> Plain:
        action = _action(operation)
        try:
            answer: Plain = getattr(self._client(service, region), operation)(**arguments)
        except exceptions.ClientError as failure:
            raise self._refusal(failure) from None
        except _NEVER_SENT as failure:
            raise AwsError(action, _UNREACHABLE, str(failure)) from None
        except _CUT_OFF as failure:
            raise UnansweredError(action, "NoAnswer", str(failure)) from None
        except ResponseParserError:
            # Its text quotes the answer, which may hold user data.
            raise UnansweredError(action, "NoAnswer", "The answer cannot be read.") from None
        except AWS_ERRORS as failure:
            self.stale = True
            raise AwsError(action, type(failure).__name__, str(failure)) from None
        return answer

    def _refusal(self, failure: Any) -> AwsError:
        said = failure.response.get("Error", {})
        code, message = said.get("Code") or "Error", said.get("Message") or ""
        self.stale |= code in _STALE_CREDENTIALS
        status = failure.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        definite = status < 500 or code in _THROTTLED or code.startswith("Insufficient")
        definite &= not code.startswith("RequestTimeout")
        # The operation may be that of STS, on the way to credentials.
        return (AwsError if definite else UnansweredError)(failure.operation_name, code, message)

    def _client(self, service: str, region: str) -> Any:
        with self._lock:
            if (service, region) not in self._clients:
                retries = {"mode": "standard", "total_max_attempts": 1}
                config = Config(retries=retries, max_pool_connections=4 * PARALLEL_READS)
                made = self._session.client(service, config, region)
                self._clients[service, region] = made
            return self._clients[service, region]


class Api:
    """One service in one region."""

    def __init__(
        self, connection: AwsClients, service: str, region: str, cache: AwsCache, deadline: float
    ) -> None:
        self._connection = connection
        self._service = service
        self._region = region
        self._cache = cache
        self._deadline = deadline

    def once(self, operation: str, **arguments: Any) -> Plain:
        """Repeats a request only while it is certain to have had no effect."""
        return self._retrying(operation, arguments, repeatable=False)

    def call(self, operation: str, **arguments: Any) -> Plain:
        """Makes an idempotent request, which is safe to retry."""
        return self._retrying(operation, arguments, repeatable=True)

    def remove(self, operation: str, **arguments: Any) -> Plain:
        """Like `call`, but does not wait for a missing object to appear."""
        return self._retrying(operation, arguments, repeatable=True, lagging=False)

    def listing(
        self, operation: str, key: str, filters: Iterable[tuple[str, Any]] = (), **arguments: Any
    ) -> list[Plain]:
        """Lists the results of all pages. A page may be empty and yet not be the last."""
        if pairs := [{"Name": name, "Values": list(values)} for name, values in filters]:
            arguments["Filters"] = pairs
        return self._pages(operation, key, arguments, repeatable=True)

    def find(self, how: Describe, ids: Collection[str]) -> list[Plain]:
        """Describes those of the objects that exist.

        A filter does that in one call. But while any zone is disrupted, EC2 may answer only calls
        that name their objects, so that is what a failed call is repeated with.
        """

        def part(some: Sequence[str]) -> list[Plain]:
            # In a filter a backslash escapes, and a question mark stands for any character.
            values = [each.replace("\\", "?") for each in some]
            arguments = {"Filters": [{"Name": how.id_filter, "Values": values}]}
            try:
                return self._pages(how.operation, how.key, arguments, repeatable=False)
            except UnansweredError:
                return self._find_by_ids(how, some)

        return [item for found in self.in_parts(part, ids) for item in found]

    def list_matching(
        self,
        operation: str,
        key: str,
        name: str,
        values: Collection[str],
        filters: Mapping[str, Sequence[str]] | None = None,
    ) -> list[Plain]:
        """Lists by a filter that may have more values than one call takes."""

        def part(some: Sequence[str]) -> list[Plain]:
            return self.listing(operation, key, {**(filters or {}), name: some}.items())

        return [item for found in self.in_parts(part, values) for item in found]

    def in_parts(self, read: Callable[[Sequence[str]], _R], values: Collection[str]) -> list[_R]:
        ordered = sorted(set(values))
        starts = range(0, len(ordered), FILTER_VALUES)
        return self.each(read, [ordered[start : start + FILTER_VALUES] for start in starts])

    def each(self, read: Callable[[_T], _R], items: Sequence[_T]) -> list[_R]:
        if len(items) < 2:
            return list(map(read, items))
        with ThreadPoolExecutor(PARALLEL_READS, "aws") as pool:
            return list(pool.map(read, items))

    def _find_by_ids(self, how: Describe, ids: Sequence[str]) -> list[Plain]:
        """One missing id fails the whole call, so the ids are halved until it stands alone."""
        arguments = {f"{how.id_key}s": ids}
        try:
            return self._pages(how.operation, how.key, arguments, repeatable=True, lagging=False)
        except AwsError as failure:
            if not failure.not_found:
                raise
        halves = (ids[: len(ids) // 2], ids[len(ids) // 2 :]) if len(ids) > 1 else ()
        return [item for half in halves for item in self._find_by_ids(how, half)]

    def _pages(self, operation: str, key: str, arguments: Plain, **retrying: bool) -> list[Plain]:
        found: list[Plain] = []
        while True:
            page = self._retrying(operation, arguments, key=key, **retrying)
            found += page.get(key, ())
            if not page.get("NextToken"):
                return found
            arguments["NextToken"] = page["NextToken"]

    def _retrying(
        self,
        operation: str,
        arguments: Plain,
        *,
        repeatable: bool,
        lagging: bool = True,
        key: str = "",
    ) -> Plain:
        started = time.monotonic()
        given = {name: value for name, value in arguments.items() if value is not None}
        attempt, unanswered = 0, False
        self._cache.calls.append(operation)
        while True:
            try:
                return self._send(operation, given, key)
            except AwsError as failure:
                if unanswered and failure.code in _DONE_ALREADY:
                    return {}
                unanswered |= isinstance(failure, UnansweredError)
                if failure.code in _THROTTLED:
                    self._cache.throttled = True
                    again = self._may_retry(operation, attempt, THROTTLED_RETRIES)
                elif isinstance(failure, UnansweredError) or failure.code == _UNREACHABLE:
                    safe = repeatable or failure.code == _UNREACHABLE
                    again = safe and self._may_retry(operation, attempt, FAILED_RETRIES)
                else:
                    again = lagging and time.monotonic() - started < self._lag(failure)
                if not again:
                    raise
            self._cache.pacer.pause(attempt)
            attempt += 1

    def _send(self, operation: str, arguments: Plain, key: str) -> Plain:
        page = self._connection.send(self._service, self._region, operation, arguments)
        if key and key not in page and not page.get("NextToken"):
            # Whatever gave this answer, such as a proxy, has not said that there is nothing.
            raise UnansweredError(_action(operation), "NoAnswer", f"The answer has no {key}.")
        return page

    def _may_retry(self, operation: str, attempt: int, default: int) -> bool:
        """`max_retries` does not cut a wait short, which is made of reads."""
        most = self._connection.max_retries
        if time.monotonic() < self._deadline and (most is None or operation.startswith("describe")):
            return True
        return attempt < (default if most is None else most)

    def _lag(self, failure: AwsError) -> float:
        """How long this failure may be no more than eventual consistency."""
        if failure.not_found:
            ours = self._cache.names_something_new(failure.message)
            return OWN_LAG_SECONDS if ours else FOREIGN_LAG_SECONDS
        return PROFILE_LAG_SECONDS if any(text in failure.message for text in _PROFILE_LAG) else 0
