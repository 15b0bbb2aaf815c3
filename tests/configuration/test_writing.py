from reconciler.configuration.writing import BodyWriter
from reconciler.language.schema import AttributeSchema, BlockSchema
from reconciler.language.types import STRING
from reconciler.language.values import Object


def test_a_sensitive_value_is_never_written():
    schema = BlockSchema(
        {
            "key": AttributeSchema(STRING, required=True, sensitive=True),
            "seed": AttributeSchema(STRING, optional=True, computed=True, sensitive=True),
            "token": AttributeSchema(STRING, optional=True, sensitive=True),
        }
    )
    writer = BodyWriter(lambda *_: True)
    lines = writer.lines(schema, Object(dict.fromkeys(schema.attributes, "hunter2")))
    assert lines == ["key   = null # sensitive", "token = null # sensitive"]
    assert writer.hidden == [("key",), ("token",)]
