"""Runs, reading order and alignment, each against the obvious slow way."""

import random

from hypothesis import given
from hypothesis import strategies as st

from foldbook.domain.positions import runs
from foldbook.domain.positions.order import Order
from foldbook.domain.sync.alignment import align

sets = st.sets(st.integers(1, 30))
words = st.lists(st.sampled_from("abcdefg"), max_size=30)


class Counted:
    """A key that counts how often it is hashed or compared."""

    uses = 0

    def __init__(self, value):
        self.value = value

    def __hash__(self):
        Counted.uses += 1
        return self.value

    def __eq__(self, other):
        Counted.uses += 1
        return self.value == other.value


@given(sets, sets)
def test_runs_behave_as_sets(left, right):
    a, b = runs.of(left), runs.of(right)

    assert runs.union(a, b) == runs.of(left | right)
    assert runs.intersection(a, b) == runs.of(left & right)
    assert runs.difference(a, b) == runs.of(left - right)
    assert {n for n in range(32) if runs.contains(a, n)} == set(runs.numbers(a)) == left


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 40)), max_size=12), sets)
def test_order_is_that_of_a_list_with_insertions(steps, chosen):
    expected, insertions = [], []
    for count, target in steps:
        new = list(range(len(expected) + 1, len(expected) + 1 + count))
        position = expected.index(target) if target in expected else len(expected)
        if target in expected:
            insertions.append((new[0], new[-1], target))
        expected[position:position] = new

    order = Order(insertions)

    assert [order.place_at(rank) for rank in range(1, len(expected) + 1)] == expected
    assert [order.rank(place) for place in expected] == list(range(1, len(expected) + 1))
    wanted = [place for place in expected if place in chosen]
    assert list(runs.numbers(order.arrange(runs.of(wanted)))) == wanted


@given(st.lists(st.integers(0, 200), min_size=100, max_size=200), st.data())
def test_an_order_that_follows_insertions_is_that_of_a_list(targets, data):
    expected, order = [], Order([])
    for place, target in enumerate(targets, 1):
        if target % 5 and expected:
            order.insert(place, expected[target % len(expected)])
            expected.insert(target % len(expected), place)
        else:
            expected.append(place)

    assert [order.place_at(rank) for rank in range(1, len(expected) + 1)] == expected
    assert [order.rank(place) for place in expected] == list(range(1, len(expected) + 1))
    low, high = sorted(data.draw(st.tuples(*[st.integers(0, len(expected) + 1)] * 2)))
    for chosen in set(expected), data.draw(st.sets(st.sampled_from(expected))):
        wanted = [p for rank, p in enumerate(expected, 1) if low < rank < high and p in chosen]
        assert list(runs.numbers(order.arrange(runs.of(chosen), low, high))) == wanted


def test_many_runs_with_shared_holes_behave_as_sets():
    left = {n for n in range(100) if n % 4}
    right = {n for n in range(10, 70) if n % 4} | {80, 81}
    assert runs.difference(runs.of(left), runs.of(right)) == runs.of(left - right)


@given(words, words)
def test_an_alignment_pairs_equal_keys_in_order(old, new):
    done_old = done_new = 0
    for i, j, length in align(old, new):
        assert (i >= done_old, j >= done_new, length > 0) == (True, True, True)
        assert old[i : i + length] == new[j : j + length]
        done_old, done_new = i + length, j + length


@given(words, st.integers(0, 30), st.integers(0, 30))
def test_one_removal_loses_nothing_else(old, start, count):
    new = old[:start] + old[start + count :]

    assert sum(length for _, _, length in align(old, new)) == len(new)


def test_100_000_mostly_identical_keys_take_linear_work():
    chance = random.Random(1)
    old = [Counted(chance.random() < 0.01) for _ in range(100_000)]
    new = [Counted(2) if chance.random() < 0.01 else key for key in old]
    Counted.uses = 0

    matched = sum(length for _, _, length in align(old, new))

    assert matched == sum(key.value != 2 for key in new)
    assert Counted.uses < 30 * len(old)
