import random
from textwrap import dedent

from reconciler.engine.secrets import Secrets
from reconciler.language.plain import from_plain
from reconciler.language.schema import AttributeSchema, BlockSchema, NestedSchema, Nesting
from reconciler.language.types import DYNAMIC, NUMBER, STRING, list_of, map_of, set_of
from reconciler.language.values import NULL, UNKNOWN, Object, Sensitive, Tuple, mark_paths
from reconciler.reports.alignment import align_lists
from reconciler.reports.diff import DiffRenderer
from reconciler.reports.lines import LineKind
from tests.rigs.reports import text_of

RULE = BlockSchema({"port": AttributeSchema(NUMBER), "note": AttributeSchema(STRING)})
SCHEMA = BlockSchema(
    {
        "id": AttributeSchema(STRING),
        "text": AttributeSchema(STRING),
        "password": AttributeSchema(STRING, sensitive=True),
        "zones": AttributeSchema(list_of(STRING)),
        "groups": AttributeSchema(set_of(STRING)),
        "labels": AttributeSchema(map_of(STRING)),
        "any": AttributeSchema(DYNAMIC),
    },
    {
        "disk": NestedSchema(Nesting.LIST, RULE),
        "rule": NestedSchema(Nesting.SET, RULE),
        "named": NestedSchema(Nesting.MAP, RULE),
        "limits": NestedSchema(Nesting.SINGLE, RULE),
    },
)


def thing(**attributes):
    return from_plain(attributes, SCHEMA.type)


def having(value):
    return Object({**thing(), "any": value})


def lines(before, after, paths=(), secret=None):
    secrets = Secrets()
    if secret:
        secrets.learn(Sensitive(secret))
    diff = DiffRenderer(secrets, paths)
    diff.resource(SCHEMA, before, after)
    return diff.lines


def shown(*arguments, **settings):
    return dedent(text_of(lines(*arguments, **settings))).strip("\n")


def block(text):
    return dedent(text).strip("\n")


def test_an_update_hides_what_is_unchanged_except_the_id():
    before = thing(id="i-1", text="same", labels={"a": "1", "b": "2", "c": "3"})
    after = thing(id="i-1", text="same", labels={"a": "1", "b": "4", "d e": "5"})
    assert shown(before, after, [("labels",)]) == block("""
          id     = "i-1"
        ~ labels = { # forces replacement
            ~ "b"   = "2" -> "4"
            - "c"   = "3" -> null
            + "d e" = "5"
              # (1 unchanged element hidden)
          }
          # (1 unchanged attribute hidden)
    """)


def test_a_list_shows_an_insertion_with_its_neighbours_and_a_set_has_no_order():
    before = thing(zones=list("abcdef"), groups=["x", "y"])
    after = thing(zones=list("abcXdef"), groups=["y", "z"])
    assert shown(before, after) == block("""
        ~ groups = [
            - "x",
            + "z",
              # (1 unchanged element hidden)
          ]
        ~ zones  = [
              # (2 unchanged elements hidden)
              "c",
            + "X",
              "d",
              # (2 unchanged elements hidden)
          ]
    """)


def test_nested_blocks_pair_up_by_position_content_or_label():
    before = thing(disk=[{"port": 1}, {"port": 2}], rule=[{"port": 80}], limits={"port": 5})
    after = thing(disk=[{"port": 1}, {"port": 3}], rule=[{"port": 443}], named={"k": {"port": 9}})
    assert shown(before, after, [("disk", 1, "port")]) == block("""
        ~ disk {
            ~ port = 2 -> 3 # forces replacement
          }

        - limits {
            - port = 5 -> null
          }

        + named "k" {
            + port = 9
          }

        - rule {
            - port = 80 -> null
          }
        + rule {
            + port = 443
          }

          # (1 unchanged block hidden)
    """)


def test_text_is_compared_by_line_and_json_by_structure():
    assert shown(thing(text="a\nb\nc\n"), thing(text="a\nB\nc\n")) == block("""
        ~ text = <<-EOT
              a
            - b
            + B
              c
          EOT
    """)
    before, after = thing(text='{"a": 1, "b": null, "c": 1}'), thing(text='{"c":1,"a":2}')
    assert shown(before, after) == block("""
        ~ text = jsonencode(
            ~ {
                ~ a = 1 -> 2
                - b = null -> null
                  # (1 unchanged attribute hidden)
              }
          )
    """)
    assert "# whitespace changes" in shown(thing(text='{"a": 1}'), thing(text='{"a":1}'))


def test_changes_that_lines_would_not_show_stay_visible():
    assert shown(thing(text="a\n"), thing(text="a")) == r'~ text = "a\n" -> "a"'
    assert r"a\u000d" in shown(thing(text="a\r\nb"), thing(text="a\nb"))


def test_a_value_that_becomes_unknown_is_shown_whole():
    before = thing(id="i-1", zones=["a"], rule=[{"port": 1}])
    after = Object({**before, "id": UNKNOWN, "zones": UNKNOWN, "rule": UNKNOWN})
    assert shown(before, after, [("zones", 0)]) == block("""
        ~ id    = "i-1" -> (known after apply)
        ~ zones = [ # forces replacement
            - "a",
          ] -> (known after apply)

        - rule {
            - port = 1 -> null
          }
        ~ rule (known after apply)
    """)


def test_a_mark_on_either_side_hides_both():
    before = thing(text="old-one", password="old-two", zones=["old-three"], rule=[{"note": "old"}])
    after = thing(text="new-one", password="new-two", zones=["new", "b"], rule=[{"note": "new"}])
    text = shown(before, mark_paths(after, [("text",), ("zones", 0), ("rule",)]))
    assert "old" not in text and "new" not in text
    assert "~ text     = (sensitive value)" in text and '+ "b"' in text


def test_a_change_of_sensitivity_alone_is_explained():
    value = thing(text="x")
    assert "Unchanged, but becomes sensitive" in shown(value, mark_paths(value, [("text",)]))


def test_a_secret_that_lost_its_mark_is_hidden_even_when_escaped_in_json():
    after = thing(id="1", text='{"key": "a\\u003cb-secret"}', zones=["pre a<b-secret"])
    text = shown(NULL, after, secret="a<b-secret")
    assert "b-secret" not in text and text.count("(sensitive value)") == 2


def test_a_secret_that_is_also_an_attribute_name_hides_nothing_else():
    assert '+ text = "plain"' in shown(NULL, thing(text="plain"), secret="password")


def test_text_cannot_steer_the_terminal():
    after = thing(id="\x1b[2J\x9b", text="a\n\x1b[1A\u202eb", labels={"\x07": "x"})
    assert all(line.text.isprintable() for line in lines(NULL, after))


def test_deeply_nested_json_is_shown_as_a_string():
    assert len(lines(NULL, thing(text="[" * 300 + "]" * 300))) == 1


def any_value(chance, depth=0):
    kind = chance.randrange(7 if depth < 3 else 4)
    if kind < 4:
        return chance.choice([NULL, True, 1, 2, "1", "a", "a\nb", "[1]", "[ 1]", Sensitive("hush")])
    items = [any_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    return Tuple(items) if kind == 4 else Object(zip(chance.sample("abcd", 4), items, strict=False))


def test_any_two_values_show_a_change_exactly_when_they_differ():
    chance = random.Random(1)
    for _ in range(2000):
        old, new = any_value(chance), any_value(chance)
        found = lines(having(old), having(new))
        signs = {line.kind for line in found} & {LineKind.ADD, LineKind.REMOVE, LineKind.CHANGE}
        assert bool(signs) == (old != new or repr(to_sorted(old)) != repr(to_sorted(new)))
        assert "hush" not in text_of(found)


def to_sorted(value):
    if isinstance(value, dict):
        return {key: to_sorted(value[key]) for key in sorted(value)}
    return [*map(to_sorted, value)] if isinstance(value, list) else value


def test_an_alignment_uses_each_element_once_and_in_order():
    chance = random.Random(2)
    for _ in range(1000):
        old, new = (chance.choices("abc", k=chance.randrange(8)) for _ in range(2))
        pairs = align_lists(old, new)
        assert [i for i, _ in pairs if i is not None] == list(range(len(old)))
        assert [j for _, j in pairs if j is not None] == list(range(len(new)))
        assert all(old[i] == new[j] for i, j in pairs if None not in (i, j))
