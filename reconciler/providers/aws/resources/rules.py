"""The rules of a security group, in a block's form and in AWS's.

A block lists many sources in one rule, and AWS groups them its own way. Both come apart into
grants, one for each source, and only those are compared and sent.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from reconciler.language.types import BOOL, NUMBER
from reconciler.providers.aws.checks import canonical, matching, network
from reconciler.providers.aws.fields import (
    STRING_LIST,
    STRING_SET,
    Fields,
    Plain,
    optional,
    required,
)

ALL = "-1"
_NAMED = {"all": ALL, "1": "icmp", "6": "tcp", "17": "udp", "58": "icmpv6"}
_WITH_PORTS = ("icmp", "icmpv6", "tcp", "udp")
_GROUPS = "security_groups"
_SOURCES = {
    "cidr_blocks": ("IpRanges", "CidrIp"),
    "ipv6_cidr_blocks": ("Ipv6Ranges", "CidrIpv6"),
    "prefix_list_ids": ("PrefixListIds", "PrefixListId"),
    _GROUPS: ("UserIdGroupPairs", "GroupId"),
}


def protocol_name(given: str) -> str:
    return _NAMED.get(given.lower(), given.lower())


RULE: Fields = {
    "protocol": required(normalize=protocol_name),
    "from_port": required(NUMBER),
    "to_port": required(NUMBER),
    "cidr_blocks": optional(STRING_LIST, check=network(4)),
    "ipv6_cidr_blocks": optional(STRING_LIST, check=network(6)),
    "prefix_list_ids": optional(STRING_LIST),
    _GROUPS: optional(STRING_SET),
    "self": optional(BOOL),
    "description": optional(
        check=matching(
            r"[A-Za-z0-9 ._:/()#,@\[\]+=&;{}!$*-]{0,255}",
            "at most 255 letters, digits, spaces and ._-:/()#,@[]+=&;{}!$*",
        )
    ),
}


@dataclass(frozen=True, order=True)
class Grant:
    protocol: str
    from_port: int
    to_port: int
    kind: str
    source: str
    account: str = field(default="", compare=False)
    """The owner of a source group. AWS names it whether or not the rule did, and ids are unique."""

    @property
    def traffic(self) -> tuple[str, int, int]:
        return self.protocol, self.from_port, self.to_port


Grants: TypeAlias = Mapping[Grant, str]
"""Maps each grant to its description."""


def _grant(protocol: str, ports: tuple[int, int], kind: str, source: str) -> Grant:
    name = protocol_name(protocol)
    account, _, source = source.rpartition("/") if kind == _GROUPS else ("", "", canonical(source))
    # AWS keeps no ports for other protocols.
    return Grant(name, *(ports if name in _WITH_PORTS else (0, 0)), kind, source, account)


def asked(rules: Iterable[Plain], group_id: str) -> Grants:
    grants = {}
    for rule in rules:
        sources = [(kind, source) for kind in _SOURCES for source in rule[kind] or ()]
        for kind, source in sources + ([(_GROUPS, group_id)] if rule["self"] else []):
            ports = rule["from_port"], rule["to_port"]
            grants[_grant(rule["protocol"], ports, kind, source)] = rule["description"] or ""
    return grants


def granted(permissions: Iterable[Plain], owner: str) -> Grants:
    grants = {}
    for permission in permissions:
        ports = permission.get("FromPort", 0), permission.get("ToPort", 0)
        for kind, (key, source_key) in _SOURCES.items():
            for entry in permission.get(key, ()):
                account = entry.get("UserId") or owner
                source = entry[source_key] if account == owner else f"{account}/{entry[source_key]}"
                grant = _grant(permission["IpProtocol"], ports, kind, source)
                grants[grant] = entry.get("Description", "")
    return grants


def as_rules(grants: Grants, prior: Iterable[Plain], group_id: str) -> list[Plain]:
    """Returns the prior rules that still hold in full, and then whatever else is granted."""
    kept, rest = [], dict(grants)
    for rule in prior:
        own = asked([rule], group_id)
        if own.items() <= grants.items():
            kept.append(rule)
            for grant in own:
                rest.pop(grant, None)
    others: dict[tuple[str, int, int, str], Plain] = {}
    for grant, description in sorted(rest.items()):
        blank = {name: each.zero for name, each in RULE.items()}
        blank |= {"protocol": grant.protocol, "description": description}
        blank |= {"from_port": grant.from_port, "to_port": grant.to_port}
        rule = others.setdefault((*grant.traffic, description), blank)
        if grant.source == group_id:
            rule["self"] = True
        else:
            rule[grant.kind].append(f"{grant.account}/{grant.source}".removeprefix("/"))
    return [*kept, *others.values()]


def as_permissions(grants: Grants) -> list[Plain]:
    permissions: dict[tuple[str, int, int], Plain] = {}
    for grant, description in grants.items():
        ports = {"FromPort": grant.from_port, "ToPort": grant.to_port}
        blank = {"IpProtocol": grant.protocol, **(ports if grant.protocol in _WITH_PORTS else {})}
        key, source_key = _SOURCES[grant.kind]
        entry = {source_key: grant.source, **({"Description": description} if description else {})}
        if grant.account:
            entry["UserId"] = grant.account
        permissions.setdefault(grant.traffic, blank).setdefault(key, []).append(entry)
    return list(permissions.values())
