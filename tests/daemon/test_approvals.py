from datetime import UTC, datetime, timedelta

import pytest

from reconciler.daemon import approvals
from reconciler.daemon.approvals import Approval, objection
from reconciler.daemon.rights import Caller
from reconciler.daemon.status import Role
from reconciler.policy.model import ApprovalRule
from reconciler.sources.base import Author

NOON = datetime(2030, 5, 1, 12, tzinfo=UTC)
ANA = Caller("ana", email="ana@acme.example", subject="1", via="session")
BO = Caller("bo", email="bo@acme.example", subject="2")
TWO, OTHERS = ApprovalRule(count=2), ApprovalRule(not_author=True)


def given(*callers, minutes_ago=0):
    return [Approval(by=by, time=NOON - timedelta(minutes=minutes_ago)) for by in callers]


def tally(rule, given, authors, now, without=()):
    operators = {who for one in given if one.by not in without for who in one.by.identities}
    return approvals.tally(rule, given, authors, now, operators)


def author(email, name="Someone"):
    return Author(name, email, "c0ffee" * 7)


@pytest.mark.parametrize(
    "again",
    [
        Caller("ana", email="ana@acme.example", subject="1", via="token laptop"),
        Caller("ana.married", email="am@acme.example", subject="1"),
        Caller("deploy", Role.OPERATOR, "Ana+ci@ACME.example"),
        Caller("Ana", Role.OPERATOR),
    ],
)
def test_one_person_counts_once(again):
    assert tally(TWO, given(ANA, again), None, NOON).missing == 1
    assert tally(TWO, given(ANA, again, BO), None, NOON).missing == 0


def test_an_approval_that_links_two_others_makes_them_one_person():
    tokens = Caller("ana", Role.OPERATOR), Caller("laptop", Role.OPERATOR, ANA.email)
    assert tally(TWO, given(*tokens), None, NOON).missing == 0
    assert tally(TWO, given(*tokens, ANA), None, NOON).missing == 1


def test_where_people_sign_in_a_token_without_an_owner_is_no_second_person():
    rule = ApprovalRule(count=2, people_sign_in=True)
    count = tally(rule, given(BO, Caller("ci", Role.OPERATOR)), None, NOON)
    assert (count.missing, count.approvers) == (1, "bo")
    assert 'The token "ci" has no `email`' in count.explanation


def test_only_an_operator_counts_under_any_of_their_names():
    laptop = Caller("laptop", Role.OPERATOR, ANA.email)
    both = given(ANA, minutes_ago=1) + given(laptop)
    assert tally(None, both, None, NOON, without=[laptop]).approvers == "ana"
    count = tally(None, both, None, NOON, without=[ANA, laptop])
    assert count.missing == 1 and "no longer an operator" in count.explanation


def test_each_approval_expires_by_itself_and_can_be_renewed():
    rule = ApprovalRule(count=2, expires_after=3600)
    approvals = given(ANA, minutes_ago=50) + given(BO)
    assert tally(rule, approvals, None, NOON).expires_at == NOON + timedelta(minutes=10)
    late = tally(rule, approvals, None, NOON + timedelta(minutes=10))
    assert late.missing == 1 and "by ana does not count. It expired" in late.explanation
    assert not tally(rule, approvals + given(ANA), None, NOON + timedelta(minutes=10)).missing


@pytest.mark.parametrize(
    ("authors", "says"),
    [
        ([], ""),
        ([author(BO.email)], ""),
        ([Author("owner", "owner", commit="")], ""),
        ([author(BO.email), author("ANA+work@acme.example")], "is an author"),
        ([Author("laptop", ANA.email, commit="")], "has asked for"),
        ([author("root@laptop", "Ana")], "is an author"),
        ([author("7+a@users.forge.example")], "author_aliases"),
        ([author("")], "author_aliases"),
        (None, "are unknown"),
    ],
)
def test_an_author_cannot_approve_and_nor_can_anyone_who_may_be_one(authors, says):
    why = objection(OTHERS, ANA, authors)
    assert says in why and bool(says) == bool(why)


def test_a_committer_counts_as_an_author_except_after_approving_the_preview():
    authors = [author(BO.email), Author("Someone", ANA.email, "c0ffee", is_committer=True)]
    assert "ana is the committer" in tally(OTHERS, given(ANA), authors, NOON).explanation
    ana, bo = (Approval(by=by, time=NOON, origin="pull request 1") for by in (ANA, BO))
    assert tally(OTHERS, [ana, bo], authors, NOON).approvers == "ana"


def test_an_alias_says_whose_an_address_is():
    rule = ApprovalRule(not_author=True, aliases={"7+a@users.forge.example": ANA.email})
    assert "is an author" in objection(rule, ANA, [author("7+a@users.forge.example")])
    assert not objection(rule, BO, [author("7+a@users.forge.example")])
    assert "author_aliases" in objection(rule, BO, [author("7+b@users.forge.example")])


@pytest.mark.parametrize("caller", [Caller("ci", Role.OPERATOR), Caller("cy")])
def test_a_caller_without_an_address_may_be_the_author(caller):
    assert tally(OTHERS, given(caller), [author(BO.email)], NOON).missing == 1
