"""The calls of plugin protocols 5 and 6, each with its messages from protocol.proto."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

from google.protobuf.message import Message

from reconciler.providers.plugins import protocol_pb2 as pb

PROTOCOLS = (5, 6)
CLIENT_CAPABILITIES = pb.ClientCapabilities(write_only_attributes_allowed=True)
Fields = ParamSpec("Fields")
Response = TypeVar("Response", bound=Message)


class Rpc(Generic[Fields, Response]):
    """A remote call, which takes the fields of its request as arguments."""

    def __init__(
        self, name: str, request: Callable[Fields, Message], response: type[Response], v5: str = ""
    ) -> None:
        self.name = name
        self.request = request
        self.response = response
        self.paths = {5: f"/tfplugin5.Provider/{v5 or name}", 6: f"/tfplugin6.Provider/{name}"}


GET_SCHEMA = Rpc("GetProviderSchema", pb.Empty, pb.SchemaResponse, v5="GetSchema")
GET_IDENTITY_SCHEMAS = Rpc("GetResourceIdentitySchemas", pb.Empty, pb.IdentitySchemasResponse)
VALIDATE_PROVIDER = Rpc(
    "ValidateProviderConfig",
    pb.ValidateProviderRequest,
    pb.ValidateProviderResponse,
    v5="PrepareProviderConfig",
)
VALIDATE_RESOURCE = Rpc(
    "ValidateResourceConfig", pb.ValidateRequest, pb.Diagnostics, v5="ValidateResourceTypeConfig"
)
VALIDATE_DATA = Rpc(
    "ValidateDataResourceConfig", pb.ValidateRequest, pb.Diagnostics, v5="ValidateDataSourceConfig"
)
VALIDATE_EPHEMERAL = Rpc("ValidateEphemeralResourceConfig", pb.ValidateRequest, pb.Diagnostics)
CONFIGURE = Rpc("ConfigureProvider", pb.ConfigureRequest, pb.Diagnostics, v5="Configure")
UPGRADE_STATE = Rpc("UpgradeResourceState", pb.UpgradeRequest, pb.UpgradeResponse)
UPGRADE_IDENTITY = Rpc("UpgradeResourceIdentity", pb.UpgradeRequest, pb.UpgradeIdentityResponse)
READ = Rpc("ReadResource", pb.ReadRequest, pb.ReadResponse)
PLAN = Rpc("PlanResourceChange", pb.PlanRequest, pb.PlanResponse)
APPLY = Rpc("ApplyResourceChange", pb.ApplyRequest, pb.ApplyResponse)
IMPORT = Rpc("ImportResourceState", pb.ImportRequest, pb.ImportResponse)
MOVE = Rpc("MoveResourceState", pb.MoveRequest, pb.MoveResponse)
READ_DATA = Rpc("ReadDataSource", pb.ReadDataRequest, pb.ReadDataResponse)
OPEN = Rpc("OpenEphemeralResource", pb.OpenRequest, pb.OpenResponse)
RENEW = Rpc("RenewEphemeralResource", pb.EphemeralRequest, pb.RenewResponse)
CLOSE = Rpc("CloseEphemeralResource", pb.EphemeralRequest, pb.Diagnostics)
CALL_FUNCTION = Rpc("CallFunction", pb.CallRequest, pb.CallResponse)
STOP = Rpc("StopProvider", pb.Empty, pb.Empty, v5="Stop")
