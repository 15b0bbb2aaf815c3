"""The part of plugin protocols 5 and 6 that we use, built at run time so that nothing is compiled.

The two versions differ only in the names of some calls and in one attribute field. Enums are
declared as integers and maps as lists of entries, which is what they are on the wire. A schema
inside a map stays as bytes until its type is needed.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PROTOCOLS = (5, 6)

# Each field is `number:name:type`, with `*` for repeated and `?` where presence matters.
_MESSAGES = {
    "Empty": "",
    "DynamicValue": "1:msgpack:bytes 2:json:bytes",
    "RawState": "1:json:bytes",
    "IdentityData": "1:identity_data:DynamicValue",
    "Step": "1:attribute:?string 2:key:?string 3:index:?int64",
    "Path": "1:steps:*Step",
    "Diagnostic": "1:severity:int64 2:summary:bytes 3:detail:bytes 4:attribute:Path",
    "Diagnostics": "1:diagnostics:*Diagnostic",
    "Deferred": "1:reason:int64",
    "ClientCapabilities": "2:write_only_attributes_allowed:bool",
    "ServerCapabilities": "1:plan_destroy:bool 2:schema_optional:bool 3:move_resource_state:bool",
    "Entry": "1:key:string 2:value:bytes",
    "Schema": "1:version:int64 2:block:Block",
    "Block": "2:attributes:*Attribute 3:block_types:*NestedBlock",
    "Attribute": "1:name:string 2:type:bytes 4:required:bool 5:optional:bool 6:computed:bool "
    "7:sensitive:bool 9:deprecated:bool",
    "NestedBlock": "1:type_name:string 2:block:Block 3:nesting:int64 4:min_items:int64 "
    "5:max_items:int64",
    "NestedType": "1:attributes:*Attribute 3:nesting:int64",
    "Parameter": "1:name:string 2:type:bytes 3:allow_null:bool 4:allow_unknown:bool",
    "Return": "1:type:bytes",
    "Function": "1:parameters:*Parameter 2:variadic:Parameter 3:result:Return",
    "IdentityAttribute": "1:name:string 2:type:bytes 3:required_for_import:bool",
    "IdentitySchema": "1:version:int64 2:attributes:*IdentityAttribute",
    "SchemaResponse": "1:provider:bytes 2:resources:*Entry 3:data_sources:*Entry "
    "4:diagnostics:*Diagnostic 5:meta:bytes 6:capabilities:ServerCapabilities 7:functions:*Entry",
    "IdentitySchemasResponse": "1:identities:*Entry 2:diagnostics:*Diagnostic",
    "ValidateProviderRequest": "1:config:DynamicValue",
    "ValidateProviderResponse": "2:diagnostics:*Diagnostic",
    "ValidateRequest": "1:type_name:string 2:config:DynamicValue 3:client:ClientCapabilities",
    "ConfigureRequest": "1:terraform_version:string 2:config:DynamicValue "
    "3:client:ClientCapabilities",
    "UpgradeRequest": "1:type_name:string 2:version:int64 3:raw:RawState",
    "UpgradeResponse": "1:state:DynamicValue 2:diagnostics:*Diagnostic",
    "UpgradeIdentityResponse": "1:identity:IdentityData 2:diagnostics:*Diagnostic",
    "ReadRequest": "1:type_name:string 2:state:DynamicValue 3:private:bytes 4:meta:DynamicValue "
    "5:client:ClientCapabilities 6:identity:IdentityData",
    "ReadResponse": "1:state:DynamicValue 2:diagnostics:*Diagnostic 3:private:bytes "
    "4:deferred:Deferred 5:identity:IdentityData",
    "PlanRequest": "1:type_name:string 2:prior:DynamicValue 3:proposed:DynamicValue "
    "4:config:DynamicValue 5:private:bytes 6:meta:DynamicValue 7:client:ClientCapabilities "
    "8:identity:IdentityData",
    "PlanResponse": "1:state:DynamicValue 2:requires_replace:*Path 3:private:bytes "
    "4:diagnostics:*Diagnostic 5:legacy_types:bool 6:deferred:Deferred 7:identity:IdentityData",
    "ApplyRequest": "1:type_name:string 2:prior:DynamicValue 3:planned:DynamicValue "
    "4:config:DynamicValue 5:private:bytes 6:meta:DynamicValue 7:identity:IdentityData",
    "ApplyResponse": "1:state:DynamicValue 2:private:bytes 3:diagnostics:*Diagnostic "
    "4:legacy_types:bool 5:identity:IdentityData",
    "ImportRequest": "1:type_name:string 2:id:string 3:client:ClientCapabilities "
    "4:identity:IdentityData",
    "Imported": "1:type_name:string 2:state:DynamicValue 3:private:bytes 4:identity:IdentityData",
    "ImportResponse": "1:objects:*Imported 2:diagnostics:*Diagnostic 3:deferred:Deferred",
    "MoveRequest": "1:source_provider:string 2:source_type:string 3:version:int64 4:raw:RawState "
    "5:type_name:string 6:private:bytes",
    "MoveResponse": "1:state:DynamicValue 2:diagnostics:*Diagnostic 3:private:bytes "
    "4:identity:IdentityData",
    "ReadDataRequest": "1:type_name:string 2:config:DynamicValue 3:meta:DynamicValue "
    "4:client:ClientCapabilities",
    "ReadDataResponse": "1:state:DynamicValue 2:diagnostics:*Diagnostic 3:deferred:Deferred",
    "FunctionError": "1:text:bytes",
    "CallRequest": "1:name:string 2:arguments:*DynamicValue",
    "CallResponse": "1:result:DynamicValue 2:error:FunctionError",
}
_ATTRIBUTE_EXTRAS = {5: "10:write_only:bool", 6: "10:nested:NestedType 11:write_only:bool"}

CALLS = {
    "GetProviderSchema": ("Empty", "SchemaResponse"),
    "GetResourceIdentitySchemas": ("Empty", "IdentitySchemasResponse"),
    "ValidateProviderConfig": ("ValidateProviderRequest", "ValidateProviderResponse"),
    "ValidateResourceConfig": ("ValidateRequest", "Diagnostics"),
    "ValidateDataResourceConfig": ("ValidateRequest", "Diagnostics"),
    "ConfigureProvider": ("ConfigureRequest", "Diagnostics"),
    "UpgradeResourceState": ("UpgradeRequest", "UpgradeResponse"),
    "UpgradeResourceIdentity": ("UpgradeRequest", "UpgradeIdentityResponse"),
    "ReadResource": ("ReadRequest", "ReadResponse"),
    "PlanResourceChange": ("PlanRequest", "PlanResponse"),
    "ApplyResourceChange": ("ApplyRequest", "ApplyResponse"),
    "ImportResourceState": ("ImportRequest", "ImportResponse"),
    "MoveResourceState": ("MoveRequest", "MoveResponse"),
    "ReadDataSource": ("ReadDataRequest", "ReadDataResponse"),
    "CallFunction": ("CallRequest", "CallResponse"),
    "StopProvider": ("Empty", "Empty"),
}
"""By their names in protocol 6: the request and the response."""

_NAMES_IN_5 = {
    "GetProviderSchema": "GetSchema",
    "ValidateProviderConfig": "PrepareProviderConfig",
    "ValidateResourceConfig": "ValidateResourceTypeConfig",
    "ValidateDataResourceConfig": "ValidateDataSourceConfig",
    "ConfigureProvider": "Configure",
    "StopProvider": "Stop",
}


def method_path(protocol: int, call: str) -> str:
    return f"/tfplugin{protocol}.Provider/{_NAMES_IN_5.get(call, call) if protocol == 5 else call}"


@cache
def message(protocol: int, name: str) -> Any:
    """The class of a message."""
    return message_factory.GetMessageClass(_pool(protocol).FindMessageTypeByName(name))


@cache
def _pool(protocol: int) -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name=f"tfplugin{protocol}", syntax="proto3")
    attribute = f"{_MESSAGES['Attribute']} {_ATTRIBUTE_EXTRAS[protocol]}"
    for name, fields in (_MESSAGES | {"Attribute": attribute}).items():
        declared = file.message_type.add(name=name)
        for text in fields.split():
            number, field_name, kind = text.split(":")
            field = declared.field.add(name=field_name, number=int(number))
            field.label = kinds.LABEL_REPEATED if kind[0] == "*" else kinds.LABEL_OPTIONAL
            if kind[0] == "?":
                field.oneof_index = 0
                if not declared.oneof_decl:
                    declared.oneof_decl.add(name="choice")
            kind = kind.lstrip("*?")
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool
