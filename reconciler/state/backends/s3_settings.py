"""The arguments of `backend "s3"`, old spellings included."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from hashlib import sha256
from typing import Annotated, Any
from urllib.parse import urlencode

from msgspec import Meta

from reconciler.state.backends.aws_settings import (
    AssumeRole,
    AwsSettings,
    Endpoints,
    check_settings,
    without_empty,
)
from reconciler.state.backends.settings import BackendRequest, Text


class S3Settings(AwsSettings, kw_only=True):
    bucket: Text
    key: Text
    workspace_key_prefix: str = "env:"
    use_lockfile: bool = False
    dynamodb_table: str = ""

    encrypt: bool = False
    kms_key_id: str = ""
    sse_customer_key: str = ""
    acl: str = ""
    state_tags: Mapping[str, str] = {}
    lock_tags: Mapping[str, str] = {}

    use_path_style: bool = False
    skip_s3_checksum: bool = False
    skip_region_validation: bool = False
    """It switches off a check that we do not make."""

    # Older spellings.
    endpoint: str = ""
    dynamodb_endpoint: str = ""
    iam_endpoint: str = ""
    sts_endpoint: str = ""
    force_path_style: bool = False
    shared_credentials_file: str = ""
    role_arn: str = ""
    session_name: str = ""
    external_id: str = ""
    assume_role_duration_seconds: Annotated[int, Meta(ge=0)] = 0
    assume_role_policy: str = ""
    assume_role_policy_arns: tuple[str, ...] = ()
    assume_role_tags: Mapping[str, str] = {}
    assume_role_transitive_tag_keys: tuple[str, ...] = ()


def read_settings(request: BackendRequest) -> S3Settings:
    settings = request.decode(S3Settings)
    variable = request.environment.get
    settings.sse_customer_key = settings.sse_customer_key or variable("AWS_SSE_CUSTOMER_KEY", "")
    key, prefix = settings.key, settings.workspace_key_prefix
    problems = {
        '"key" cannot start or end with "/".': key != key.strip("/"),
        '"workspace_key_prefix" cannot start or end with "/".': prefix != prefix.strip("/"),
        'Set only one of "kms_key_id" and "sse_customer_key".': (
            settings.kms_key_id and settings.sse_customer_key
        ),
        '"sse_customer_key" must be 32 bytes in base64.': settings.sse_customer_key
        and not re.fullmatch(r"[A-Za-z0-9+/]{43}=", settings.sse_customer_key),
        'Set only one of "assume_role" and "role_arn".': settings.assume_role and settings.role_arn,
    }
    request.check(problems)
    _take_older_spellings(settings)
    check_settings(settings, request)
    return settings


def _take_older_spellings(settings: S3Settings) -> None:
    settings.endpoints = given = settings.endpoints or Endpoints()
    given.s3 = given.s3 or settings.endpoint
    given.dynamodb = given.dynamodb or settings.dynamodb_endpoint
    given.sts = given.sts or settings.sts_endpoint
    if settings.shared_credentials_file and not settings.shared_credentials_files:
        settings.shared_credentials_files = (settings.shared_credentials_file,)
    if settings.role_arn:
        settings.assume_role = AssumeRole(
            role_arn=settings.role_arn,
            session_name=settings.session_name,
            duration=f"{settings.assume_role_duration_seconds}s",
            policy=settings.assume_role_policy,
            policy_arns=settings.assume_role_policy_arns,
            external_id=settings.external_id,
            tags=dict(settings.assume_role_tags),
            transitive_tag_keys=settings.assume_role_transitive_tag_keys,
        )


def read_arguments(settings: S3Settings) -> dict[str, Any]:
    """As in Terraform, no encryption setting counts without `encrypt`."""
    if not (settings.encrypt and settings.sse_customer_key):
        return {}
    return {
        "SSECustomerAlgorithm": "AES256",
        "SSECustomerKey": b64decode(settings.sse_customer_key),
    }


def write_arguments(settings: S3Settings, tags: Mapping[str, str], data: bytes) -> dict[str, Any]:
    """With a checksum that it has to compute, botocore frames the body as `aws-chunked`.

    A store that does not know that form keeps the framing as part of the state.
    """
    checksum = "" if settings.skip_s3_checksum else b64encode(sha256(data).digest()).decode()
    encryption = read_arguments(settings)
    if settings.encrypt and not encryption:
        method = "aws:kms" if settings.kms_key_id else "AES256"
        encryption = {"ServerSideEncryption": method, "SSEKMSKeyId": settings.kms_key_id}
    return without_empty(
        {
            **encryption,
            "ContentType": "application/json",
            "ACL": settings.acl,
            "Tagging": urlencode(tags),
            "ChecksumAlgorithm": checksum and "SHA256",
            "ChecksumSHA256": checksum,
        }
    )
