"""An in-process provider that the engine treats as a plugin, and that notes every call."""

from typing import ClassVar

from reconciler.language.schema import BlockSchema
from reconciler.language.values import Null, Object
from reconciler.providers import choosing
from reconciler.providers.base import (
    ApplyResult,
    PlanResult,
    ProviderObject,
    ProviderSchema,
    ReadResult,
)
from reconciler.providers.builtin.simple import (
    COMPUTED_STRING,
    OPTIONAL_STRING,
    REQUIRED_STRING,
    UNKNOWN_STRING,
    SimpleProvider,
    SimpleResource,
)


class _Box(SimpleResource):
    block = BlockSchema(
        {
            **dict.fromkeys(("name", "size"), REQUIRED_STRING),
            **dict.fromkeys(("image", "source"), OPTIONAL_STRING),
            **dict.fromkeys(("address", "content"), COMPUTED_STRING),
        }
    )


class Shelf:
    """The remote side. `shelf_box` is replaced for a new image, and holds its source's content."""

    def __init__(self):
        self.boxes, self.calls = {}, []

    def change(self, name, **values):
        self.boxes[name] = Object(self.boxes[name], **values)

    def take(self, kind):
        """The names in the calls of one kind, since that kind was last taken."""
        found = sorted(name for each, name in self.calls if each == kind)
        self.calls = [call for call in self.calls if call[0] != kind]
        return found


def serve_shelves(monkeypatch):
    """Returns a mapping to fill with the shelf of each stack's directory."""
    shelves, builtin_for = {}, choosing.builtin_for

    class Provider(SimpleProvider):
        pure_plans = False
        resources: ClassVar = {"shelf_box": _Box()}

        @property
        def schema(self):
            return schema

        def _called(self, kind, name):
            shelf = shelves[self.request.directory]
            shelf.calls.append((kind, name))
            return shelf.boxes

        def upgrade(self, type_name, version, attributes):
            self._called("upgrade", attributes["name"])
            return super().upgrade(type_name, version, attributes)

        def read(self, type_name, requests):
            names = [request.prior.value["name"] for request in requests]
            found = [self._called("read", name).get(name) for name in names]
            return [ReadResult(box and ProviderObject(box)) for box in found]

        def plan(self, request):
            if isinstance(request.config, Null):
                return super().plan(request)
            self._called("plan", request.config["name"])
            prior, source = request.prior, request.config["source"]
            content = "" if isinstance(source, Null) else self._read_file(source)
            address = prior.value["address"] if prior else UNKNOWN_STRING
            planned = Object(request.proposed, address=address, content=content)
            return PlanResult(ProviderObject(planned), requires_replace=[("image",)])

        def _read_file(self, name):
            return (self.request.directory / name).read_text()

        def apply(self, request):
            name = (request.planned or request.prior).value["name"]
            boxes = self._called("apply", name)
            if request.planned is None:
                del boxes[name]
                return ApplyResult(None)
            address = request.prior.value["address"] if request.prior else f"{name}-new"
            boxes[name] = Object(request.planned.value, address=address)
            return ApplyResult(ProviderObject(boxes[name]))

    arguments = BlockSchema({"region": OPTIONAL_STRING})
    schema = ProviderSchema(arguments, Provider._schema().resources, {})
    monkeypatch.setattr(
        choosing, "builtin_for", lambda at: Provider if at.type == "shelf" else builtin_for(at)
    )
    return shelves
