"""The attributes of `aws_instance`."""

from __future__ import annotations

from reconciler.language.types import BOOL, NUMBER, STRING
from reconciler.providers.aws.checks import at_most, between, ipv4_address, matching, one_of
from reconciler.providers.aws.fields import (
    STRING_LIST,
    STRING_MAP,
    STRING_SET,
    Fields,
    block,
    blocks,
    chosen,
    computed,
    optional,
    required,
    uncovered,
)
from reconciler.providers.aws.tags import TAGGED

_SWITCH = one_of("enabled", "disabled")
_BASE64 = r"(?:(?:[A-Za-z0-9+/][\r\n]*){4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?[\r\n]*"


def _is_parameter(image: str) -> bool:
    return image.startswith("resolve:ssm:")


def _is_not_key_arn(key: str) -> bool:
    """A key can also be given by its id, its alias or its alias's ARN."""
    return bool(key) and ":key/" not in key


METADATA: Fields = {
    "http_endpoint": optional(STRING, "HttpEndpoint", default="enabled", check=_SWITCH),
    "http_protocol_ipv6": optional(STRING, "HttpProtocolIpv6", default="disabled", check=_SWITCH),
    "http_put_response_hop_limit": chosen(NUMBER, "HttpPutResponseHopLimit", check=between(1, 64)),
    "http_tokens": chosen(STRING, "HttpTokens", check=one_of("optional", "required")),
    "instance_metadata_tags": chosen(STRING, "InstanceMetadataTags", check=_SWITCH),
}
VOLUME: Fields = {
    "delete_on_termination": optional(BOOL, default=True),
    "device_name": computed(),
    "encrypted": chosen(BOOL, "Encrypted", replaces=True),
    "iops": chosen(NUMBER, "Iops"),
    "kms_key_id": chosen(STRING, "KmsKeyId", replaces=True, is_reference=_is_not_key_arn),
    "throughput": chosen(NUMBER, "Throughput"),
    "volume_id": computed(STRING, "VolumeId"),
    "volume_size": chosen(NUMBER, "Size"),
    "volume_type": chosen(
        STRING, "VolumeType", check=one_of("standard", "gp2", "gp3", "io1", "io2", "sc1", "st1")
    ),
    **TAGGED,
}

_ARGUMENTS: Fields = {
    "ami": chosen(STRING, "ImageId", replaces=True, is_reference=_is_parameter),
    "instance_type": chosen(STRING, "InstanceType"),
    "key_name": chosen(STRING, "KeyName", replaces=True),
    "subnet_id": chosen(STRING, "SubnetId", replaces=True),
    "availability_zone": chosen(STRING, "Placement.AvailabilityZone", replaces=True),
    "private_ip": chosen(STRING, "PrivateIpAddress", replaces=True, check=ipv4_address),
    "associate_public_ip_address": chosen(BOOL, replaces=True),
    "security_groups": chosen(STRING_SET, replaces=True),
    "vpc_security_group_ids": chosen(STRING_SET),
    "source_dest_check": optional(BOOL, "SourceDestCheck", default=True),
    "iam_instance_profile": chosen(),
    "user_data": optional(check=at_most(16384), conflicts=("user_data_base64",)),
    "user_data_base64": chosen(check=matching(_BASE64, "in base64: use base64encode()")),
    "user_data_replace_on_change": optional(BOOL, default=False),
    "disable_api_stop": chosen(BOOL),
    "disable_api_termination": chosen(BOOL),
    "instance_initiated_shutdown_behavior": chosen(check=one_of("stop", "terminate", "")),
    "force_destroy": optional(BOOL, default=False),
    "ebs_optimized": chosen(BOOL, "EbsOptimized", replaces=True),
    "monitoring": chosen(BOOL),
    "volume_tags": optional(STRING_MAP),
    "metadata_options": block(METADATA, "MetadataOptions"),
    "root_block_device": block(VOLUME),
}
_RESULTS: Fields = {
    "instance_lifecycle": computed(STRING, "InstanceLifecycle"),
    "instance_state": computed(STRING, "State.Name"),
    "outpost_arn": computed(STRING, "OutpostArn"),
    "password_data": computed(),
    "primary_network_interface_id": computed(),
    "private_dns": computed(STRING, "PrivateDnsName"),
    "public_dns": computed(STRING, "PublicDnsName"),
    "public_ip": computed(STRING, "PublicIpAddress"),
    "spot_instance_request_id": computed(STRING, "SpotInstanceRequestId"),
}
_FOR_THE_PLUGIN: Fields = {
    "enable_primary_ipv6": chosen(BOOL),
    "get_password_data": optional(BOOL, default=False),
    "hibernation": optional(BOOL, "HibernationOptions.Configured"),
    "host_id": chosen(STRING, "Placement.HostId"),
    "host_resource_group_arn": chosen(STRING, "Placement.HostResourceGroupArn"),
    "ipv6_address_count": chosen(NUMBER),
    "ipv6_addresses": chosen(STRING_LIST),
    "placement_group": chosen(STRING, "Placement.GroupName"),
    "placement_group_id": chosen(STRING, "Placement.GroupId"),
    "placement_partition_number": chosen(NUMBER, "Placement.PartitionNumber"),
    "secondary_private_ips": chosen(STRING_SET),
    "tenancy": chosen(STRING, "Placement.Tenancy"),
    "capacity_reservation_specification": block(
        {
            "capacity_reservation_preference": optional(STRING, "CapacityReservationPreference"),
            "capacity_reservation_target": block(
                {
                    "capacity_reservation_id": optional(STRING, "CapacityReservationId"),
                    "capacity_reservation_resource_group_arn": optional(
                        STRING, "CapacityReservationResourceGroupArn"
                    ),
                },
                "CapacityReservationTarget",
            ),
        },
        "CapacityReservationSpecification",
    ),
    "cpu_options": block(
        {
            "amd_sev_snp": chosen(STRING, "AmdSevSnp"),
            "core_count": chosen(NUMBER, "CoreCount"),
            "nested_virtualization": chosen(STRING, "NestedVirtualization"),
            "threads_per_core": chosen(NUMBER, "ThreadsPerCore"),
        },
        "CpuOptions",
    ),
    "credit_specification": block({"cpu_credits": optional()}),
    "ebs_block_device": blocks(
        {**VOLUME, "device_name": required(), "snapshot_id": chosen()}, computed=True
    ),
    "enclave_options": block({"enabled": chosen(BOOL, "Enabled")}, "EnclaveOptions"),
    "ephemeral_block_device": blocks(
        {"device_name": required(), "no_device": optional(BOOL), "virtual_name": optional()}
    ),
    "instance_market_options": block(
        {
            "market_type": chosen(),
            "spot_options": block(
                dict.fromkeys(
                    (
                        "instance_interruption_behavior",
                        "max_price",
                        "spot_instance_type",
                        "valid_until",
                    ),
                    chosen(),
                )
            ),
        }
    ),
    "launch_template": block(
        {"id": chosen(), "name": chosen(), "version": optional()}, computed=False
    ),
    "maintenance_options": block(
        {"auto_recovery": chosen(STRING, "AutoRecovery")}, "MaintenanceOptions"
    ),
    "network_interface": blocks(
        {
            "delete_on_termination": optional(BOOL),
            "device_index": required(NUMBER),
            "network_card_index": optional(NUMBER),
            "network_interface_id": required(),
        }
    ),
    "primary_network_interface": block(
        {"delete_on_termination": computed(BOOL), "network_interface_id": required()}
    ),
    "private_dns_name_options": block(
        {
            "enable_resource_name_dns_a_record": chosen(BOOL, "EnableResourceNameDnsARecord"),
            "enable_resource_name_dns_aaaa_record": chosen(BOOL, "EnableResourceNameDnsAAAARecord"),
            "hostname_type": chosen(STRING, "HostnameType"),
        },
        "PrivateDnsNameOptions",
    ),
    "secondary_network_interface": blocks(
        {
            "delete_on_termination": optional(BOOL),
            "device_index": optional(NUMBER),
            "interface_type": optional(),
            "mac_address": computed(),
            "network_card_index": required(NUMBER),
            "private_ip_address_count": optional(NUMBER),
            "private_ip_addresses": computed(STRING_LIST),
            "secondary_interface_id": computed(),
            "secondary_network_id": computed(),
            "secondary_subnet_id": required(),
            "source_dest_check": computed(BOOL),
            "status": computed(),
        }
    ),
}

FIELDS: Fields = {**_ARGUMENTS, **_RESULTS, **uncovered(_FOR_THE_PLUGIN)}
