"""Modules in S3 or a service like it: one archive, or all objects below a prefix."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from reconciler.configuration.packages.sources import PackageSource
from reconciler.configuration.packages.store import QUOTA
from reconciler.language.diagnostics import error
from reconciler.system.archives import TreeWriter
from reconciler.system.aws import AWS_ERRORS, AwsOptions, AwsSession
from reconciler.system.urls import public_url

_AMAZON = re.compile(r"(?:(.+)\.)?s3(?:[.-]([a-z0-9-]+))?\.amazonaws\.com(?:\.cn)?")


class S3Module:
    def __init__(
        self, source: PackageSource, environment: Mapping[str, str], directory: Path
    ) -> None:
        url, parameters = urlsplit(source.url), source.parameters
        amazon = _AMAZON.fullmatch(url.netloc)
        bucket, region = amazon.groups() if amazon else (None, None)
        path = f"/{bucket}{url.path}" if bucket else url.path
        self._bucket, _, self._key = unquote(path).lstrip("/").partition("/")
        self._version = {"VersionId": parameters["version"]} if "version" in parameters else {}
        self._shown = public_url(source.url)
        if not self._key:
            raise error("Invalid module source address", f"{self._shown} names no bucket and key.")
        options = AwsOptions(
            region=region or parameters.get("region") or "us-east-1",
            profile=parameters.get("aws_profile", ""),
            access_key=parameters.get("aws_access_key_id", ""),
            secret_key=parameters.get("aws_access_key_secret", ""),
            token=parameters.get("aws_access_token", ""),
            endpoints={} if amazon else {"s3": f"{url.scheme}://{url.netloc}"},
        )
        with self._plain_errors():
            self._client = AwsSession(environment, directory, options).client("s3")

    def copy_object(self, target: Path) -> None:
        with self._plain_errors(), closing(self._client):
            self._copy(self._key, TreeWriter(target.parent, QUOTA), target.name, self._version)

    def copy_folder(self, tree: Path) -> None:
        prefix, writer = self._key.rstrip("/") + "/", TreeWriter(tree, QUOTA)
        with self._plain_errors(), closing(self._client):
            listing = self._client.get_paginator("list_objects_v2")
            for page in listing.paginate(Bucket=self._bucket, Prefix=prefix):
                for key in [entry["Key"] for entry in page.get("Contents", ())]:
                    if not key.endswith("/"):
                        self._copy(key, writer, key.removeprefix(prefix), {})
        if not any(tree.iterdir()):
            detail = f"{self._shown} is not an archive, and has no objects below it."
            raise error("Cannot fetch the module", detail)

    def _copy(self, key: str, writer: TreeWriter, name: str, version: Mapping[str, str]) -> None:
        with closing(
            self._client.get_object(Bucket=self._bucket, Key=key, **version)["Body"]
        ) as body:
            writer.file(name, body)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except AWS_ERRORS as fault:
            raise error("Cannot fetch the module", f"{self._shown}: {fault}") from None
