"""The fields of the `provider "aws"` block."""

from __future__ import annotations

from reconciler.language.schema import Nesting
from reconciler.language.types import BOOL, NUMBER
from reconciler.providers.aws.checks import duration, matching, one_of, seconds_of
from reconciler.providers.aws.fields import (
    STRING_LIST,
    STRING_MAP,
    STRING_SET,
    Fields,
    blocks,
    optional,
    uncovered,
)

REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d{1,2}"
CALLED_SERVICES = ("ec2", "sso", "sts")
_OTHER_SERVICES = """
    acm apigateway apigatewayv2 autoscaling cloudformation cloudfront cloudwatch cloudwatchlogs
    dynamodb ecr ecs efs eks elasticache elb elbv2 es events firehose iam kinesis kms lambda logs
    rds redshift route53 s3 s3control secretsmanager ses sfn sns sqs ssm stepfunctions
"""
"""Endpoints that are often set for an emulator, of services that no built-in type calls."""


def _session_length(text: str) -> str:
    return duration(text) or ("" if 900 <= seconds_of(text) <= 43200 else "from 15m to 12h")


_ROLE: Fields = {
    "role_arn": optional(check=matching(r"|arn:[^:]+:[^:]+:[^:]*:[^:]*:.+", "an ARN")),
    "duration": optional(check=_session_length),
    "policy": optional(),
    "policy_arns": optional(STRING_SET),
    "session_name": optional(),
}

SETTINGS: Fields = {
    "region": optional(),
    "profile": optional(),
    "access_key": optional(),
    "secret_key": optional(),
    "token": optional(),
    "shared_config_files": optional(STRING_LIST),
    "shared_credentials_files": optional(STRING_LIST),
    "allowed_account_ids": optional(STRING_SET, conflicts=("forbidden_account_ids",)),
    "forbidden_account_ids": optional(STRING_SET),
    "insecure": optional(BOOL),
    "max_retries": optional(NUMBER),
    "sts_region": optional(),
    "skip_credentials_validation": optional(BOOL),
    "skip_metadata_api_check": optional(check=one_of("true", "false", "")),
    "skip_region_validation": optional(BOOL),
    "skip_requesting_account_id": optional(BOOL),
    # These two concern S3 alone, which no built-in type calls.
    "s3_use_path_style": optional(BOOL),
    "s3_us_east_1_regional_endpoint": optional(),
    "assume_role": blocks(
        {
            **_ROLE,
            "external_id": optional(),
            "source_identity": optional(),
            "tags": optional(STRING_MAP),
            "transitive_tag_keys": optional(STRING_SET),
        },
        Nesting.LIST,
    ),
    "assume_role_with_web_identity": blocks(
        {
            **_ROLE,
            "web_identity_token": optional(conflicts=("web_identity_token_file",)),
            "web_identity_token_file": optional(),
        },
        Nesting.LIST,
        max_items=1,
    ),
    "default_tags": blocks({"tags": optional(STRING_MAP)}, Nesting.LIST, max_items=1),
    "ignore_tags": blocks(
        {"keys": optional(STRING_SET), "key_prefixes": optional(STRING_SET)},
        Nesting.LIST,
        max_items=1,
    ),
    "endpoints": blocks(dict.fromkeys([*CALLED_SERVICES, *_OTHER_SERVICES.split()], optional())),
    **uncovered(
        {
            "custom_ca_bundle": optional(),
            "ec2_metadata_service_endpoint": optional(),
            "ec2_metadata_service_endpoint_mode": optional(),
            "http_proxy": optional(),
            "https_proxy": optional(),
            "no_proxy": optional(),
            "retry_mode": optional(),
            "tag_policy_compliance": optional(),
            "token_bucket_rate_limiter_capacity": optional(NUMBER),
            "use_dualstack_endpoint": optional(BOOL),
            "use_fips_endpoint": optional(BOOL),
            "user_agent": optional(STRING_LIST),
        }
    ),
}
