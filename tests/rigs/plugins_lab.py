"""A provider that speaks protocol 6, run as a program. OpenTofu drives it too, in one test.

Its objects are files in the configured `store`. Each has nested attributes and blocks in every
nesting mode, and a `mode` that makes the provider misbehave. Values are handled as raw MessagePack,
so that nothing here shares code with the encoding under test.

An ephemeral `lab_lease` is a file for as long as it is open, and each call is logged in `leases`.
"""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from msgspec import msgpack

from reconciler.providers.plugins import messages
from reconciler.providers.plugins import protocol_pb2 as pb

UNKNOWN = msgpack.Ext(0, b"\0")
NESTINGS = {"single": 1, "list": 2, "set": 3, "map": 4, "group": 5}
STRING = b'"string"'


def attribute(name, kind=STRING, **flags):
    return {"name": name, "type": kind, **(flags or {"optional": True})}


def entries(kind, **values):
    return [{"key": k, "value": kind(**m).SerializeToString()} for k, m in values.items()]


ITEM = [
    attribute("value"),
    attribute("serial", computed=True),
    attribute("hidden", optional=True, sensitive=True),
]
THING = {
    "attributes": [
        attribute("id", computed=True),
        attribute("name", required=True),
        attribute("mode"),
        attribute("size", b'"number"'),
        attribute("anything", b'"dynamic"'),
        attribute("password", optional=True, write_only=True),
        attribute("password_length", b'"number"', computed=True),
        *(
            {"name": f"{name}_of", "optional": True, "nested": {"attributes": ITEM, "nesting": n}}
            for name, n in NESTINGS.items()
            if name != "group"
        ),
    ],
    "block_types": [
        {"type_name": f"{name}_block", "nesting": n, "block": {"attributes": ITEM}}
        for name, n in NESTINGS.items()
    ],
}
LEASE = [
    attribute("name", required=True),
    attribute("mode"),
    attribute("parent"),
    attribute("token", computed=True, sensitive=True),
    attribute("path", computed=True),
]
CONFIG = [attribute("store", required=True), attribute("token_file"), attribute("cache", b'"bool"')]


def load(dynamic):
    return msgpack.decode(dynamic.msgpack)


def dump(value):
    return {"msgpack": msgpack.encode(value)}


def failure(summary, *path):
    steps = [{"attribute": step} for step in path]
    return {
        "diagnostics": [{"severity": 1, "summary": summary.encode(), "attribute": {"steps": steps}}]
    }


def identity(thing):
    return {"identity_data": dump({"name": thing["name"]})}


def blank(**given):
    names = [a["name"] for a in THING["attributes"]] + [f"{name}_block" for name in NESTINGS]
    group = {"value": None, "serial": None, "hidden": None}
    empty = {"list_block": [], "set_block": [], "map_block": {}, "group_block": group}
    return dict.fromkeys(names) | empty | given


def items(value):
    if isinstance(value, dict) and "serial" in value:
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from items(inner)


class Lab:
    def __init__(self):
        self.stopped = threading.Event()
        self.introduced = False
        self.cached = {}

    def path(self, name):
        return Path(self.config["store"], name)

    def get_provider_schema(self, request):
        self.introduced = True
        process = [attribute("pid", b'"number"', computed=True), attribute("mode")]
        filters = {"type_name": "filter", "nesting": NESTINGS["set"], "block": {}}
        text = {"name": "text", "type": STRING}
        # As in the plugin SDK, an argument is optional while a variable gives its default.
        config = [attribute("store"), *CONFIG[1:]] if os.environ.get("LAB_STORE") else CONFIG
        return {
            "provider": pb.Schema6(block={"attributes": config}).SerializeToString(),
            "resources": entries(pb.Schema6, lab_thing={"version": 1, "block": THING}),
            "data_sources": entries(
                pb.Schema6, lab_process={"block": {"attributes": process, "block_types": [filters]}}
            ),
            "ephemeral_resources": entries(pb.Schema6, lab_lease={"block": {"attributes": LEASE}}),
            "functions": entries(
                pb.Function,
                join={"parameters": [text], "variadic": text, "result": {"type": STRING}},
            ),
            "capabilities": {"plan_destroy": True, "move_resource_state": True},
        }

    def get_resource_identity_schemas(self, request):
        name = {"name": "name", "type": STRING, "required_for_import": True}
        return {
            "identities": entries(pb.IdentitySchema, lab_thing={"version": 1, "attributes": [name]})
        }

    def validate_provider_config(self, request):
        return {} if self.introduced else failure("The schema was not asked for")

    def validate_data_resource_config(self, request):
        return {}

    def validate_resource_config(self, request):
        return failure("Size is negative", "size") if load(request.config)["size"] == -1 else {}

    def configure_provider(self, request):
        self.config = load(request.config)
        self.token = self.current_token()
        return {}

    def current_token(self):
        return self.config["token_file"] and Path(self.config["token_file"]).read_text()

    def upgrade_resource_state(self, request):
        stored = json.loads(request.raw.json, parse_float=str, parse_int=str)
        if request.version == 0:
            stored["name"] = stored.pop("title")
        if typed := stored.get("anything"):
            stored["anything"] = [json.dumps(typed["type"]).encode(), typed["value"]]
        return {"state": dump(blank(**stored))}

    def upgrade_resource_identity(self, request):
        return {"identity": identity({"name": json.loads(request.raw.json)["title"]})}

    def read_resource(self, request):
        if self.token != self.current_token():
            return failure("The token has expired")
        if self.path("throttling").exists():
            return failure("api error Throttling: Rate exceeded")
        name = load(request.state)["name"]
        if request.HasField("identity") and load(request.identity.identity_data) != {"name": name}:
            return failure("Wrong identity")
        if not self.config["cache"] or name not in self.cached:
            self.cached[name] = self.path(name).exists() and self.path(name).read_bytes()
        if not self.cached[name]:
            return {"state": dump(None)}
        state = {"msgpack": self.cached[name]}
        return {"state": state, "private": request.private, "identity": identity({"name": name})}

    def plan_resource_change(self, request):
        prior, thing = load(request.prior), load(request.proposed)
        if thing is None:
            return {"state": dump(None), "private": request.private}
        if thing["mode"] == "defer":
            return {"state": dump(thing), "deferred": {"reason": 3}}
        if thing["mode"] == "wilful":
            thing["size"] = 7
            thing["list_block"][0]["value"] = "other"
        thing["password"] = None
        if prior is None:
            thing["id"] = msgpack.Ext(12, msgpack.encode({1: False, 2: "thing-"}))
            thing["password_length"] = UNKNOWN
        for item in items(thing):
            if item["serial"] is None and item["value"] is not None:
                item["serial"] = UNKNOWN
        renamed = prior and prior["name"] != thing["name"]
        replace = [{"steps": [{"attribute": "name"}]}] if renamed else []
        return {"state": dump(thing), "requires_replace": replace, "private": b'{"planned":true}'}

    def apply_resource_change(self, request):
        thing = load(request.planned)
        if request.private != b'{"planned":true}':
            return {"state": dump(None), **failure("The private data was lost")}
        if thing is None:
            self.path(load(request.prior)["name"]).unlink()
            return {"state": dump(None)}
        if thing["mode"] == "verbose":
            body = (
                'Authorization: Bearer b3arer\r\n\r\n{"client_secret": "cl1ent", "zone": "north"}'
            )
            entry = {"@level": "debug", "@message": f"made {thing}", "body": body, "token": "t0ken"}
            print(json.dumps(entry), file=sys.stderr)
            print("2024/01/01 [TRACE] a detail\n\n[WARN] slow down", file=sys.stderr)
        if thing["mode"] == "crash":
            print('{"@level":"debug","@message":"a logged secret"}', file=sys.stderr)
            print("panic: the lab is on fire", file=sys.stderr, flush=True)
            os._exit(2)
        if thing["mode"] == "hang":
            self.path("started").touch()
            threading.Event().wait()
        if thing["mode"] == "slow":
            self.path("started").touch()
            self.stopped.wait(60)
        if thing["mode"] in ("slow", "refuse"):
            return {"state": dump(None), **failure("Not done")}
        thing["id"] = f"thing-{thing['name']}"
        if thing["mode"] == "partial":
            self.path(thing["name"]).write_bytes(msgpack.encode(thing | {"password_length": None}))
            return {
                "state": dump(thing),
                "private": request.private,
                **failure("Half made", "mode"),
            }
        if thing["password_length"] == UNKNOWN:
            thing["password_length"] = len(load(request.config)["password"] or "")
        for item in items(thing):
            if isinstance(item["serial"], msgpack.Ext):
                item["serial"] = f"serial-{item['value']}"
        self.path(thing["name"]).write_bytes(msgpack.encode(thing))
        if thing["mode"] == "leak":
            thing |= {"password": load(request.config)["password"], "list_block": None}
        return {"state": dump(thing), "private": request.private, "identity": identity(thing)}

    def import_resource_state(self, request):
        thing = blank(name=request.id or load(request.identity.identity_data)["name"])
        found = {"type_name": "lab_thing", "state": dump(thing), "identity": identity(thing)}
        return {"objects": [found | {"private": b'{"planned":true}'}]}

    def move_resource_state(self, request):
        thing = blank(name=json.loads(request.raw.json)["id"], mode=request.source_type)
        return {"state": dump(thing), "private": request.private}

    def read_data_source(self, request):
        config = load(request.config)
        if config["mode"] == "noisy":
            for stream in (sys.stdout, sys.stderr):
                print("noise\n" * 100_000, file=stream, flush=True)
        return {"state": dump(config | {"pid": os.getpid(), "filter": None})}

    def validate_ephemeral_resource_config(self, request):
        return failure("No such mode", "mode") if load(request.config)["mode"] == "bad" else {}

    def open_ephemeral_resource(self, request):
        lease, token = load(request.config), os.urandom(12).hex()
        if lease["mode"] == "refuse":
            return failure("Not opened")
        self.path(f"lease-{token}").write_text(token)
        lease |= {"token": token, "path": str(self.path(f"lease-{token}"))}
        result = None if lease["mode"] == "null" else lease
        return {"result": dump(result), **self.logged("open", lease | {"renewals": 0})}

    def renew_ephemeral_resource(self, request):
        lease = json.loads(request.private)
        response = self.logged("renew", lease | {"renewals": lease["renewals"] + 1})
        return failure(f"{lease['token']} expired") if lease["mode"] == "expire" else response

    def close_ephemeral_resource(self, request):
        lease = json.loads(request.private)
        os.unlink(lease["path"])
        self.logged("close", lease)
        return failure("Not revoked") if lease["mode"] == "stuck" else {}

    def logged(self, call, lease):
        with self.path("leases").open("a") as log:
            print(call, lease["name"], lease["token"], lease["renewals"], file=log)
        is_due = lease["mode"] in ("renew", "expire") and lease["renewals"] < 2
        due = {"renew_at": {"seconds": int(time.time())}} if is_due else {}
        return {"private": json.dumps(lease).encode(), **due}

    def call_function(self, request):
        separator, *parts = map(load, request.arguments)
        return (
            {"result": dump(separator.join(parts))} if parts else {"error": {"text": b"no parts"}}
        )

    def stop_provider(self, request):
        self.stopped.set()
        return {}


def serve():
    lab = Lab()

    def handler(rpc):
        method = getattr(lab, "".join(f"_{c.lower()}" if c.isupper() else c for c in rpc.name)[1:])
        return grpc.unary_unary_rpc_method_handler(
            lambda asked, _: rpc.response(**method(asked)).SerializeToString(),
            rpc.request.FromString,
        )

    calls = {
        rpc.name: handler(rpc) for rpc in vars(messages).values() if isinstance(rpc, messages.Rpc)
    }
    shutdown = {"Shutdown": grpc.unary_unary_rpc_method_handler(lambda *_: os._exit(0))}
    services = {"tfplugin6.Provider": calls, "plugin.GRPCController": shutdown}
    handlers = [grpc.method_handlers_generic_handler(*service) for service in services.items()]
    server = grpc.server(ThreadPoolExecutor(16), handlers)
    socket = f"{os.environ.get('PLUGIN_UNIX_SOCKET_DIR', '/tmp')}/lab-{os.getpid()}"
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    print(f"1|6|unix|{socket}|grpc|", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    serve()
