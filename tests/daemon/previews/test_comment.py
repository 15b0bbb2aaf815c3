import random
import re
from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

from reconciler.daemon.previews.comment import Audience, comment
from reconciler.daemon.previews.model import (
    Approvers,
    MergeResult,
    Preview,
    PreviewDetail,
    PreviewState,
)
from reconciler.daemon.previews.planning.model import (
    PreviewError,
    PreviewOutcome,
    StackChange,
    StackPreview,
    Teardown,
)
from reconciler.daemon.views import ChangeView, PlanView
from reconciler.policy.model import Decision, Finding, Verdict
from reconciler.reports.lines import Line, LineKind

PIECES = [
    *("`", "``", "```", "`" * 300, "~~~", "\n", "\r", "\r\n", "\n\n", "\u2028", "\x85", "\t", " "),
    *("\n/merge\n", "/close", ">>>", "@all", "#1", "[a](https://x.test)", "![](x)", "<img src=x>"),
    *(
        "</details>",
        "<!--",
        "-->",
        "&lt;",
        "\\",
        "*",
        "_",
        "|",
        "$",
        "😀",
        "\0",
        "\ud800",
        "é" * 700,
    ),
]
OURS = r"<!-- reconciler preview \w+ -->|<details><summary>[\w ]+</summary>|</details>"


def stack_of(text, name="app", changes=2, value=None):
    """`text` gives each name and message, and `value` whatever may quote a value."""
    value = value or text
    views = [
        ChangeView(
            text(), action, text(), tuple(Line(kind, value()) for kind in LineKind), cause=cause
        )
        for action, cause in [("update", "drift"), *[("delete", "commit")] * (changes - 1)]
    ]
    findings = (
        Finding("default", Decision.HOLD, text(), text(), ("a.b",)),
        Finding("check", Decision.HOLD, value()),
    )
    plan = PlanView(
        id="",
        summary="0 to add, 1 to change, 1 to destroy",
        verdict=Verdict(Decision.HOLD, "", findings),
        changes=tuple(views),
        outputs=(Line(LineKind.ADD, value()),),
    )
    return StackPreview(
        stack=name,
        path=text(),
        change=StackChange.EDITED,
        outcome=PreviewOutcome.PLANNED,
        reasons=(text(),),
        errors=(PreviewError(value(), value(), text(), 3),),
        plan=plan,
        teardowns=(Teardown(text(), (text(),)),),
        notes=(value(),),
        digest="d" * 64,
    )


def written(stacks, state="planned", limit=65_535, private=True, approver="ana", **fields):
    preview = Preview(
        source="infra",
        id="7",
        state=PreviewState(state),
        updated=datetime.now(UTC),
        head="c" * 40,
        stacks=tuple(stacks),
        **fields,
    )
    approvers = {stack.stack: Approvers((approver,), 2) for stack in stacks}
    audience = Audience(shows_values=private, public_url="https://r.test", most_bytes=limit)
    return comment(PreviewDetail(preview=preview, approvers=approvers), audience)


@pytest.mark.parametrize("seed", range(150))
def test_an_authors_text_is_never_anything_but_code(seed):
    chance = random.Random(seed)

    def text():
        pieces = [*chance.choices(PIECES, k=chance.randrange(6)), "THEIRS"]
        return "".join(chance.sample(pieces, len(pieces)))

    limit = chance.choice([4_000, 20_000, 65_535])
    body = written(
        [stack_of(text, text()) for _ in range(chance.randrange(4))],
        chance.choice(list(PreviewState)),
        limit,
        chance.random() < 0.8,
        approver=text(),
        reason=text(),
        conflicts=(text(), text()),
        results=(MergeResult(stack=text(), reason=text(), approver=text()),),
    )
    assert len(body.encode()) <= limit
    assert not re.search(r"^(/|>>>)|\r", body, re.MULTILINE)
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(body)
    for token in [part for one in tokens for part in one.children or [one]]:
        if token.type.startswith("html"):
            assert re.fullmatch(OURS, token.content.strip())
        elif token.type == "link_open":
            assert token.attrs["href"].startswith("https://r.test/")
        elif token.type not in ("fence", "code_inline"):
            assert not re.search("THEIRS|[@`<]", token.content) and token.type != "image"
    assert tokens[-2].content.startswith("Previewed by reconciler")


def test_a_public_repository_is_shown_addresses_and_no_values():
    stacks = [stack_of(lambda: "aws_db.main", value=lambda: "VALUE")]
    results = (MergeResult(stack="app", reason="VALUE"),)
    for state in ("planned", "merged"):
        body = written(stacks, state, private=False, results=results)
        assert "delete aws_db.main (cause: commit)" in body and "aws_db.main:3" in body
        assert "VALUE" not in body and "https://r.test/previews/infra/7" in body
    assert "VALUE" not in written([], "failed", private=False, reason="VALUE")
    assert "VALUE" in written(stacks)


@pytest.mark.parametrize(("stacks", "changes"), [(1, 3000), (40, 40), (300, 2)])
def test_a_huge_preview_fits_and_still_leads_with_its_destroys(stacks, changes):
    body = written([stack_of(lambda: "é" * 30, f"s{n}", changes) for n in range(stacks)])
    assert 30_000 < len(body.encode()) <= 65_535
    heading, first = body.split("\n\n")[1:3]
    assert heading == f"### {stacks * (changes - 1)} objects would be destroyed or replaced"
    assert first.startswith("```diff\n- s0: delete é")
    assert "left out to fit the size limit" in body and "reconciler approve s0 ddd" in body
