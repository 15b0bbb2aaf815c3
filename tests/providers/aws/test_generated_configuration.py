"""AWS's schemas are full of arguments that conflict, or that are invalid while empty."""

from tests.rigs.engine import actions


def test_the_blocks_generated_for_a_network_plan_to_no_changes(lab, ec2):
    vpc = ec2.create_vpc(CidrBlock="10.7.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.7.1.0/24")["Subnet"]["SubnetId"]
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway)
    group = ec2.create_security_group(GroupName="web", Description="Web", VpcId=vpc)["GroupId"]
    ec2.create_tags(Resources=[vpc], Tags=[{"Key": "cost centre", "Value": "7"}])
    ids = {"vpc": vpc, "subnet": subnet, "route_table": table, "security_group": group}
    lab.write("".join(f'import {{\nto = aws_{t}.a\nid = "{i}"\n}}\n' for t, i in ids.items()))
    lab.write(lab.engine.generate_configuration(), "generated.tf")
    assert actions(lab.plan()) == {f"aws_{name}.a": "no-op" for name in ids}
    assert "availability_zone " in lab.read("generated.tf")
