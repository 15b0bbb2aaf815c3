"""`aws_security_group`, with inline rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar

from reconciler.language.diagnostics import Diagnostic
from reconciler.language.plain import to_plain
from reconciler.language.types import BOOL, STRING
from reconciler.language.values import Null, Object, Set, has_unknown
from reconciler.providers.aws.base import (
    MINUTE,
    SUFFIX_LENGTH,
    Create,
    Observed,
    ResourceType,
    Update,
    generated_name,
    prefix_of,
)
from reconciler.providers.aws.checks import at_most, invalid, is_set, items_of, matching
from reconciler.providers.aws.cloud import Cloud
from reconciler.providers.aws.describing import Describe
from reconciler.providers.aws.errors import AwsError
from reconciler.providers.aws.fields import Check, Plain, chosen, computed, objects, optional
from reconciler.providers.aws.planning import ObjectPlan
from reconciler.providers.aws.resources import rules

_DIRECTIONS = {"ingress": "IpPermissions", "egress": "IpPermissionsEgress"}


def _name(longest: int) -> Check:
    wanted = f'at most {longest} characters long, and not begin with "sg-"'
    return matching(f"(?!sg-).{{0,{longest}}}", wanted)


class SecurityGroup(ResourceType):
    version = 1
    aws_name = "security-group"
    listing = Describe("describe_security_groups", "SecurityGroups", "group-id", "GroupId")
    timeouts: ClassVar = {"create": 10 * MINUTE, "delete": 15 * MINUTE}
    own_fields: ClassVar = {
        "name": chosen(
            STRING, "GroupName", replaces=True, check=_name(255), conflicts=("name_prefix",)
        ),
        "name_prefix": chosen(replaces=True, check=_name(255 - SUFFIX_LENGTH)),
        "description": optional(
            STRING, "Description", default="Managed by Terraform", replaces=True, check=at_most(255)
        ),
        "vpc_id": chosen(STRING, "VpcId", replaces=True),
        "ingress": objects(rules.RULE, optional=True),
        "egress": objects(rules.RULE, optional=True),
        "owner_id": computed(STRING, "OwnerId"),
        "revoke_rules_on_delete": optional(BOOL, default=False, covered=False),
    }

    def validate(self, config: Object) -> Iterator[Diagnostic]:
        for direction in _DIRECTIONS:
            for rule in items_of(config[direction]):
                protocol = rule["protocol"]
                every = isinstance(protocol, str) and rules.protocol_name(protocol) == rules.ALL
                if every and (is_set(rule["from_port"]) or is_set(rule["to_port"])):
                    detail = 'The protocol "-1" opens all ports. Set from_port and to_port to 0.'
                    yield invalid((direction,), detail)
            if _described_twice(items_of(config[direction])):
                detail = "Two rules allow the same source and ports under different descriptions."
                yield invalid((direction,), f"{detail} AWS keeps only one: remove the other.")

    def plan(self, cloud: Cloud, draft: ObjectPlan) -> None:
        """A new group has only the rules that it asks for, and not AWS's rule for all egress."""
        for direction in _DIRECTIONS:
            if draft.prior is None and isinstance(draft.config[direction], Null):
                draft.put(direction, Set(self.fields[direction].type.element))

    def is_ready(self, described: Plain) -> bool:
        """AWS's own egress rule has to be seen to be removed."""
        return bool(described.get(_DIRECTIONS["egress"]))

    def complete(self, cloud: Cloud, batch: Sequence[Observed]) -> None:
        for each in batch:
            values = each.values
            values["name_prefix"] = prefix_of(values["name"])
            for direction, key in _DIRECTIONS.items():
                grants = rules.granted(each.described.get(key, ()), values["owner_id"])
                prior = each.prior[direction] or ()
                values[direction] = rules.as_rules(grants, prior, values["id"])

    def create(self, cloud: Cloud, request: Create) -> str:
        values = request.values
        answer = cloud.ec2.once(
            "create_security_group",
            GroupName=values["name"] or generated_name(values["name_prefix"]),
            Description=values["description"],
            VpcId=values["vpc_id"],
            TagSpecifications=request.tags,
        )
        return str(answer["GroupId"])

    def update(self, cloud: Cloud, change: Update) -> None:
        directions = [direction for direction in _DIRECTIONS if direction in change.names]
        if directions:
            group = self.wait_for(cloud, change.id, change.timeout)
            for direction in directions:
                _update_rules(cloud, change, direction, group)

    def delete(self, cloud: Cloud, prior: Plain) -> None:
        cloud.ec2.remove("delete_security_group", GroupId=prior["id"])


def _described_twice(given: Sequence[Object]) -> bool:
    whole = [rule for rule in given if not has_unknown(rule) and is_set(rule["protocol"])]
    pairs = {pair for rule in whole for pair in rules.asked([to_plain(rule)], "self").items()}
    return len(dict(pairs)) < len(pairs)


def _update_rules(cloud: Cloud, change: Update, direction: str, group: Plain) -> None:
    """Grants before it revokes, so that traffic that both versions allow is never cut."""
    before = rules.asked(change.before[direction] or (), change.id)
    after = rules.asked(change.after[direction], change.id)
    actual = rules.granted(group.get(_DIRECTIONS[direction], ()), group["OwnerId"])

    def send(operation: str, grants: rules.Grants) -> None:
        if grants:
            permissions = rules.as_permissions(grants)
            cloud.ec2.call(f"{operation}_{direction}", GroupId=change.id, IpPermissions=permissions)

    added = {grant: text for grant, text in after.items() if grant not in actual}
    dropped = before.keys() - after.keys()
    # A rule that appeared after the plan was made is drift for the next plan to show.
    removed = {grant: text for grant, text in actual.items() if grant in dropped}
    try:
        send("authorize_security_group", added)
        added = {}
    except AwsError as failure:
        if failure.code != "RulesPerSecurityGroupLimitExceeded" or not removed:
            raise
    send("revoke_security_group", removed)
    send("authorize_security_group", added)
    reworded = {grant: text for grant, text in after.items() if actual.get(grant, text) != text}
    try:
        send("update_security_group_rule_descriptions", reworded)
    except AwsError as failure:
        if not failure.unavailable:
            raise
        # This is the real provider's way, so a policy that was written for it allows no other.
        send("revoke_security_group", {grant: actual[grant] for grant in reworded})
        send("authorize_security_group", reworded)
