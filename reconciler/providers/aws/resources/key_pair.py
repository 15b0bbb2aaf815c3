"""`aws_key_pair`. Its id is its name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from reconciler.language.types import STRING
from reconciler.language.values import Null
from reconciler.providers.aws.base import (
    SUFFIX_LENGTH,
    Create,
    Observed,
    ResourceType,
    generated_name,
    prefix_of,
)
from reconciler.providers.aws.checks import at_most
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.describing import Describe
from reconciler.providers.aws.fields import Plain, chosen, computed, required
from reconciler.providers.aws.planning import ObjectPlan


class KeyPair(ResourceType):
    version = 1
    aws_name = "key-pair"
    tag_target = "key_pair_id"
    has_identity = False
    listing = Describe("describe_key_pairs", "KeyPairs", "key-name", "KeyName")
    own_fields: ClassVar = {
        "key_name": chosen(
            STRING, "KeyName", replaces=True, check=at_most(255), conflicts=("key_name_prefix",)
        ),
        "key_name_prefix": chosen(replaces=True, check=at_most(255 - SUFFIX_LENGTH)),
        "public_key": required(normalize=str.strip),
        "fingerprint": computed(STRING, "KeyFingerprint"),
        "key_pair_id": computed(STRING, "KeyPairId"),
        "key_type": computed(STRING, "KeyType"),
    }

    def plan(self, cloud: Cloud, draft: ObjectPlan) -> None:
        """An imported pair has no public_key yet. It is kept if it holds the block's key."""
        if draft.prior and draft.changes("public_key"):
            imported, wanted = (
                isinstance(draft.prior["public_key"], Null),
                draft.planned["public_key"],
            )
            if not (imported and self._holds(cloud, str(draft.prior["id"]), wanted)):
                draft.replace.append(("public_key",))

    def complete(self, cloud: Cloud, batch: Sequence[Observed]) -> None:
        for each in batch:
            values = each.values
            values["key_name_prefix"] = prefix_of(values["key_name"])
            if each.prior["fingerprint"] not in (None, values["fingerprint"]):
                # Another key has taken the name.
                values["public_key"] = None

    def create(self, cloud: Cloud, request: Create) -> str:
        values = request.values
        answer = cloud.ec2.once(
            "import_key_pair",
            KeyName=values["key_name"] or generated_name(values["key_name_prefix"]),
            PublicKeyMaterial=values["public_key"].encode(),
            TagSpecifications=request.tags,
        )
        return str(answer["KeyName"])

    def delete(self, cloud: Cloud, prior: Plain) -> None:
        cloud.ec2.remove("delete_key_pair", KeyName=prior["id"])

    def _holds(self, cloud: Cloud, name: str, key: object) -> bool:
        how = self.listing
        pairs = cloud.ec2.listing(how.operation, how.key, KeyNames=[name], IncludePublicKey=True)
        # The third word is a comment, for which AWS puts the pair's name.
        held = [pair.get("PublicKey", "").split()[:2] for pair in pairs]
        return isinstance(key, str) and key.split()[:2] in held
