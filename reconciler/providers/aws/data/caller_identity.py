"""`data "aws_caller_identity"`."""

from __future__ import annotations

from reconciler.language.types import STRING
from reconciler.providers.aws.base import DataSource
from reconciler.providers.aws.fields import Fields, computed, flatten

_FIELDS: Fields = {
    "id": computed(STRING, "Account"),
    "account_id": computed(STRING, "Account"),
    "arn": computed(STRING, "Arn"),
    "user_id": computed(STRING, "UserId"),
}

SOURCE = DataSource(
    _FIELDS, lambda cloud, config: flatten(_FIELDS, cloud.sts.call("get_caller_identity"))
)
