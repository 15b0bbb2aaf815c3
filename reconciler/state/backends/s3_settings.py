"""The arguments of `backend "s3"`, old spellings included."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from msgspec import Meta, Struct

from reconciler.state.backends.settings import BackendRequest, Text
from reconciler.system.aws import AwsOptions, AwsSession, Role

_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DURATION_PART = r"(\d+(?:\.\d+)?)([hms])"


class _Endpoints(Struct):
    s3: str = ""
    dynamodb: str = ""
    sts: str = ""
    sso: str = ""
    iam: str = ""
    """We make no call to IAM."""


class _AnyRole(Struct):
    role_arn: str = ""
    session_name: str = ""
    duration: Annotated[str, Meta(pattern=rf"\A({_DURATION_PART})*\Z")] = ""
    policy: str = ""
    policy_arns: tuple[str, ...] = ()

    def arguments(self) -> dict[str, Any]:
        parts = re.findall(_DURATION_PART, self.duration)
        return {
            "RoleSessionName": self.session_name,
            "DurationSeconds": int(sum(float(amount) * _SECONDS[unit] for amount, unit in parts)),
            "Policy": self.policy,
            "PolicyArns": [{"arn": arn} for arn in self.policy_arns],
        }


class _AssumeRole(_AnyRole):
    external_id: str = ""
    source_identity: str = ""
    tags: dict[str, str] = {}
    transitive_tag_keys: tuple[str, ...] = ()

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {
            "ExternalId": self.external_id,
            "SourceIdentity": self.source_identity,
            "Tags": [{"Key": key, "Value": value} for key, value in self.tags.items()],
            "TransitiveTagKeys": list(self.transitive_tag_keys),
        }


class _WebIdentity(_AnyRole):
    web_identity_token: str = ""
    web_identity_token_file: str = ""


class S3Settings(Struct):
    bucket: Text
    key: Text
    region: str = ""
    workspace_key_prefix: str = "env:"
    use_lockfile: bool = False
    dynamodb_table: str = ""

    encrypt: bool = False
    kms_key_id: str = ""
    sse_customer_key: str = ""
    acl: str = ""
    state_tags: dict[str, str] = {}
    lock_tags: dict[str, str] = {}

    access_key: str = ""
    secret_key: str = ""
    token: str = ""
    profile: str = ""
    shared_config_files: tuple[str, ...] = ()
    shared_credentials_files: tuple[str, ...] = ()
    assume_role: _AssumeRole | None = None
    assume_role_with_web_identity: _WebIdentity | None = None
    allowed_account_ids: tuple[str | int, ...] = ()
    forbidden_account_ids: tuple[str | int, ...] = ()

    endpoints: _Endpoints | None = None
    use_path_style: bool = False
    sts_region: str = ""
    max_retries: Annotated[int, Meta(ge=0)] = 5
    retry_mode: Literal["", "standard", "adaptive"] = ""
    insecure: bool = False
    custom_ca_bundle: str = ""
    http_proxy: str = ""
    https_proxy: str = ""
    no_proxy: str = ""
    use_dualstack_endpoint: bool = False
    use_fips_endpoint: bool = False
    ec2_metadata_service_endpoint: str = ""
    ec2_metadata_service_endpoint_mode: str = ""
    skip_metadata_api_check: bool = False
    skip_s3_checksum: bool = False
    # These three switch off checks that we do not make.
    skip_credentials_validation: bool = False
    skip_region_validation: bool = False
    skip_requesting_account_id: bool = False

    # Older spellings of the above.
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
    assume_role_tags: dict[str, str] = {}
    assume_role_transitive_tag_keys: tuple[str, ...] = ()


def read_settings(request: BackendRequest) -> S3Settings:
    settings = request.decode(S3Settings)
    variable = request.environment.get
    settings.sse_customer_key = settings.sse_customer_key or variable("AWS_SSE_CUSTOMER_KEY", "")
    key, prefix = settings.key, settings.workspace_key_prefix
    problems = {
        '"key" cannot start or end with "/".': key != key.strip("/"),
        '"workspace_key_prefix" cannot start or end with "/".': prefix != prefix.strip("/"),
        'Set "region", or AWS_REGION in the environment.': not (
            settings.region or variable("AWS_REGION") or variable("AWS_DEFAULT_REGION")
        ),
        'Set only one of "kms_key_id" and "sse_customer_key".': (
            settings.kms_key_id and settings.sse_customer_key
        ),
        '"sse_customer_key" must be 32 bytes in base64.': settings.sse_customer_key
        and not re.fullmatch(r"[A-Za-z0-9+/]{43}=", settings.sse_customer_key),
        'Set both "access_key" and "secret_key", or neither.': (
            bool(settings.access_key) != bool(settings.secret_key)
        ),
        'Set only one of "assume_role" and "role_arn".': settings.assume_role and settings.role_arn,
        '"assume_role" needs "role_arn".': settings.assume_role
        and not settings.assume_role.role_arn,
    }
    request.check(problems)
    return settings


def open_session(settings: S3Settings, request: BackendRequest) -> AwsSession:
    variable = request.environment.get
    given = settings.endpoints or _Endpoints()
    endpoints = {
        "s3": given.s3 or settings.endpoint,
        "dynamodb": given.dynamodb or settings.dynamodb_endpoint,
        "sts": given.sts or settings.sts_endpoint,
        "sso": given.sso,
    }
    for service in map(str.upper, endpoints):
        older = variable(f"AWS_ENDPOINT_URL_{service}") or variable(f"AWS_{service}_ENDPOINT", "")
        endpoints[service.lower()] = endpoints[service.lower()] or older
    older_file = (settings.shared_credentials_file,) if settings.shared_credentials_file else ()
    options = AwsOptions(
        region=settings.region,
        profile=settings.profile,
        access_key=settings.access_key,
        secret_key=settings.secret_key,
        token=settings.token,
        config_files=settings.shared_config_files,
        credentials_files=settings.shared_credentials_files or older_file,
        web_identity=_web_identity(settings, request),
        roles=_roles(settings),
        endpoints=endpoints,
        sts_region=settings.sts_region,
        insecure=settings.insecure,
        max_retries=settings.max_retries,
        timeout=request.timeout,
    )
    as_variables = {
        "AWS_RETRY_MODE": settings.retry_mode,
        "AWS_CA_BUNDLE": settings.custom_ca_bundle,
        "HTTP_PROXY": settings.http_proxy,
        "HTTPS_PROXY": settings.https_proxy,
        "NO_PROXY": settings.no_proxy,
        "AWS_USE_DUALSTACK_ENDPOINT": "true" if settings.use_dualstack_endpoint else "",
        "AWS_USE_FIPS_ENDPOINT": "true" if settings.use_fips_endpoint else "",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": settings.ec2_metadata_service_endpoint,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE": settings.ec2_metadata_service_endpoint_mode,
        "AWS_EC2_METADATA_DISABLED": "true" if settings.skip_metadata_api_check else "",
    }
    return AwsSession({**request.environment, **_given(as_variables)}, request.directory, options)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


def _roles(settings: S3Settings) -> tuple[Role, ...]:
    role = settings.assume_role or _AssumeRole(
        role_arn=settings.role_arn,
        session_name=settings.session_name,
        duration=f"{settings.assume_role_duration_seconds}s",
        policy=settings.assume_role_policy,
        policy_arns=settings.assume_role_policy_arns,
        external_id=settings.external_id,
        tags=settings.assume_role_tags,
        transitive_tag_keys=settings.assume_role_transitive_tag_keys,
    )
    return (Role(arn=role.role_arn, arguments=_given(role.arguments())),) if role.role_arn else ()


def _web_identity(settings: S3Settings, request: BackendRequest) -> Role | None:
    given, variable = settings.assume_role_with_web_identity, request.environment.get
    if given is None:
        return None
    given.session_name = given.session_name or variable("AWS_ROLE_SESSION_NAME", "")
    role = Role(
        arn=given.role_arn or variable("AWS_ROLE_ARN", ""),
        arguments=_given(given.arguments()),
        token=given.web_identity_token or variable("AWS_WEB_IDENTITY_TOKEN", ""),
        token_file=given.web_identity_token_file or variable("AWS_WEB_IDENTITY_TOKEN_FILE", ""),
    )
    if not (role.arn and (role.token or role.token_file)):
        raise request.invalid('"assume_role_with_web_identity" needs a role and a token.')
    return role


def read_arguments(settings: S3Settings) -> dict[str, Any]:
    """As in Terraform, no encryption setting counts without `encrypt`."""
    if not (settings.encrypt and settings.sse_customer_key):
        return {}
    return {
        "SSECustomerAlgorithm": "AES256",
        "SSECustomerKey": b64decode(settings.sse_customer_key),
    }


def write_arguments(settings: S3Settings, tags: dict[str, str], data: bytes) -> dict[str, Any]:
    """With a checksum that it has to compute, botocore frames the body as `aws-chunked`.

    A store that does not know that form keeps the framing as part of the state.
    """
    checksum = "" if settings.skip_s3_checksum else b64encode(sha256(data).digest()).decode()
    encryption = read_arguments(settings)
    if settings.encrypt and not encryption:
        method = "aws:kms" if settings.kms_key_id else "AES256"
        encryption = {"ServerSideEncryption": method, "SSEKMSKeyId": settings.kms_key_id}
    return _given(
        {
            **encryption,
            "ContentType": "application/json",
            "ACL": settings.acl,
            "Tagging": urlencode(tags),
            "ChecksumAlgorithm": checksum and "SHA256",
            "ChecksumSHA256": checksum,
        }
    )
