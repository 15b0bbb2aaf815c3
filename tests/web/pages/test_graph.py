import random
from itertools import combinations

import pytest

from reconciler.daemon.views import ResourceView
from reconciler.web.pages import graph
from reconciler.web.pages.graph import direct_needs, graph_of
from reconciler.web.pages.layout import BOX_HEIGHT, lay_out


def resources(needs):
    return [ResourceView(block, block, tuple(needed)) for block, needed in needs.items()]


def reachable(needs, block):
    found, waiting = set(), [block]
    while waiting:
        fresh = set(needs[waiting.pop()]) - found
        found |= fresh
        waiting += fresh
    return found


def random_needs(seed):
    chance = random.Random(seed)
    blocks = [f"t.b{number}" for number in range(chance.randint(2, 70))]
    pairs = [
        (b, chance.sample(blocks[:at], min(at, chance.randint(0, 3))))
        for at, b in enumerate(blocks)
    ]
    return dict(chance.sample(pairs, len(pairs)))


@pytest.mark.parametrize("seed", range(30))
def test_only_implied_lines_are_left_out(seed):
    needs = random_needs(seed)
    direct = direct_needs(resources(needs))
    for block in needs:
        assert reachable(direct, block) == reachable(needs, block)
        assert not any(set(direct[block]) & reachable(direct, other) for other in direct[block])


@pytest.mark.parametrize("seed", range(30))
def test_boxes_do_not_overlap_and_stand_right_of_what_they_need(seed):
    drawn = graph_of(resources(random_needs(seed)), "t.b1" if seed % 3 == 0 else "")
    picture = lay_out(drawn.needs, 184)
    boxes = {box.block: box for box in picture.boxes}
    assert boxes.keys() == drawn.needs.keys() and len(boxes) <= graph.WHOLE_BLOCKS
    assert all(0 <= box.y <= picture.height - BOX_HEIGHT for box in picture.boxes)
    assert all(a.x != b.x or abs(a.y - b.y) > BOX_HEIGHT for a, b in combinations(picture.boxes, 2))
    assert all(boxes[n].x < boxes[block].x for block, needed in drawn.needs.items() for n in needed)


def test_a_large_stack_is_drawn_around_its_hub_and_says_what_is_left_out():
    drawn = graph_of(resources({"t.hub": [], **{f"t.s{n}": ["t.hub"] for n in range(5000)}}))
    assert drawn.focus == "t.hub" and drawn.is_large
    assert drawn.left_out["t.hub"] + len(drawn.needs) == 5001


def test_a_long_chain_is_drawn_around_the_chosen_block():
    chain = {f"t.n{n}": [f"t.n{n - 1}"] for n in reversed(range(5000))}
    assert list(graph_of(resources(chain), "t.n9").needs) == [f"t.n{n}" for n in range(7, 12)]


def test_a_cycle_or_a_missing_block_in_an_old_state_is_still_drawn():
    drawn = graph_of(resources({"t.a": ["t.b", "t.gone", "t.a"], "t.b": ["t.a"]}))
    assert len(lay_out(drawn.needs, 184).lines) == 1
