"""The types that are built in. A new one is a module of its own and an entry here."""

from __future__ import annotations

from collections.abc import Mapping

from reconciler.providers.aws.base import DataSource, ResourceType
from reconciler.providers.aws.data import ami, availability_zones, caller_identity, subnets, vpc
from reconciler.providers.aws.fields import STRING_LIST, optional, schema_of
from reconciler.providers.aws.resources.instance import Ec2Instance
from reconciler.providers.aws.resources.internet_gateway import InternetGateway
from reconciler.providers.aws.resources.key_pair import KeyPair
from reconciler.providers.aws.resources.route_table import RouteTable
from reconciler.providers.aws.resources.route_table_association import RouteTableAssociation
from reconciler.providers.aws.resources.security_group import SecurityGroup
from reconciler.providers.aws.resources.subnet import Subnet
from reconciler.providers.aws.resources.vpc import Vpc
from reconciler.providers.aws.settings import SETTINGS
from reconciler.providers.base import ProviderSchema, ResourceSchema

RESOURCES: Mapping[str, ResourceType] = {
    "aws_instance": Ec2Instance(),
    "aws_internet_gateway": InternetGateway(),
    "aws_key_pair": KeyPair(),
    "aws_route_table": RouteTable(),
    "aws_route_table_association": RouteTableAssociation(),
    "aws_security_group": SecurityGroup(),
    "aws_subnet": Subnet(),
    "aws_vpc": Vpc(),
}
DATA_SOURCES: Mapping[str, DataSource] = {
    "aws_ami": ami.SOURCE,
    "aws_availability_zones": availability_zones.SOURCE,
    "aws_caller_identity": caller_identity.SOURCE,
    "aws_subnets": subnets.SOURCE,
    "aws_vpc": vpc.SOURCE,
}
SCHEMA = ProviderSchema(
    schema_of(SETTINGS),
    {name: kind.schema for name, kind in RESOURCES.items()},
    {name: ResourceSchema(schema_of(source.fields)) for name, source in DATA_SOURCES.items()},
    meta=schema_of({"user_agent": optional(STRING_LIST)}),
)
