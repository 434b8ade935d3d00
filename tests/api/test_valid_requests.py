"""Whatever a host and an operator do, the view is a request that the API accepts."""

import copy
import json
from contextlib import suppress
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from foldbook import Ledger, Refused
from tests.support import api_rules
from tests.support.compacted import hosts_refs
from tests.support.programs import LONG
from tests.support.shapes import SHAPES, STATE
from tests.support.talk import DIALECTS, assistant, chat, refs, user

index = st.integers(0, 60)
ways = st.sampled_from(["append", "raw", "view"])


class Machine(RuleBasedStateMachine):
    def __init__(self, path, dialect, labels):
        super().__init__()
        self.dialect, self.labels = dialect, labels
        self.ledger = Ledger(path)
        self.session = self.ledger.session("s", dialect=dialect)
        helper = self.ledger.session("helper")
        helper.append(chat(2))
        helper.fold("m1", "m2", "What a helper did in quite another conversation, at some length.")
        self.serial = count(1)
        self.turns = []  # the host's history: each is a kind of turn, and its messages
        self.earlier = []
        self.served = {}
        for kind in ("talk", "call", "talk"):
            self.add(kind, "append")

    def teardown(self):
        for version, messages in self.served.items():
            assert self.session.view(at=version, labels=self.labels).messages == messages
        self.ledger.close()

    @property
    def history(self):
        return copy.deepcopy([message for _, messages in self.turns for message in messages])

    @property
    def sent(self):
        return self.session.view(labels=self.labels).messages

    def add(self, kind, how):
        self.turns = [*self.turns, (kind, [])]
        for message in SHAPES[self.dialect][kind](f"c{next(self.serial)}"):
            thinks = self.may_think(message)
            if thinks:
                message["content"].insert(0, api_rules.signed_thinking(self.sent))
            self.turns[-1][1].append(message)
            if how == "append":
                view = self.session.append([message])
            else:
                view = self.session.sync(self.history if how == "raw" else [*self.sent, message])
            assert not view.retired
            assert not thinks or view.messages[-1] == message

    def may_think(self, message):
        if self.dialect != "anthropic" or message["role"] != "assistant":
            return False
        return message["content"][0]["type"] in ("text", "tool_use", *api_rules.SERVER_CALLS)

    def send(self, turns):
        self.earlier.append(self.turns)
        self.turns = turns
        self.session.sync(self.history, replace=True)

    def pick(self, items, position):
        return items[position % len(items)]

    @rule(kind=index, how=ways)
    def take_a_turn(self, kind, how):
        self.add(self.pick(list(SHAPES[self.dialect]), kind), how)

    @rule(kinds=st.lists(index, min_size=3, max_size=3))
    def take_several(self, kinds):
        for kind in kinds:
            self.take_a_turn(kind, "append")

    @rule(at=index)
    def remove_a_turn(self, at):
        if len(self.turns) > 1:
            at %= len(self.turns)
            self.send(self.turns[:at] + self.turns[at + 1 :])

    @rule(at=index)
    def edit(self, at):
        at %= len(self.turns)
        other = ("talk", [user(f"edit {next(self.serial)}"), assistant("So be it.")])
        self.send([*self.turns[:at], other, *self.turns[at + 1 :]])

    @rule(at=index)
    def clear_a_result(self, at):
        at %= len(self.turns)
        cleared = json.loads(json.dumps(self.turns[at]).replace(': "output"', ': "cleared"'))
        self.send([*self.turns[:at], cleared, *self.turns[at + 1 :]])

    @rule(by=st.integers(1, 5))
    def compact(self, by):
        self.earlier.append(self.turns)
        summary = ("talk", [user(f"summary {next(self.serial)}"), assistant("Noted.")])
        self.turns = [summary, *self.turns[by:]]
        self.session.sync(self.history, summary_at=0)

    @rule(to=index)
    def go_back(self, to):
        if self.earlier:
            self.send(self.pick(self.earlier, to))

    @rule(first=index, second=index)
    def mark_for_the_cache(self, first, second):
        history = self.history
        asked = [m for m in history if m.get("role") == "user" and isinstance(m["content"], str)]
        if self.dialect != "anthropic" or not asked:
            return
        positions = sorted({first % len(asked), second % len(asked)})
        for position, ttl in zip(positions, ["1h", "5m"], strict=False):
            marker = {"cache_control": {"type": "ephemeral", "ttl": ttl}}
            asked[position]["content"] = [api_rules.blocks_of(asked[position])[0] | marker]
        version = self.session.version

        view = self.session.sync(history)

        assert view.version == version
        assert 1 <= json.dumps(view.messages).count("cache_control") <= len(positions)
        assert "cache_control" not in json.dumps(self.session.sync(self.history).messages)

    @rule(start=index, length=st.integers(0, 6))
    def fold(self, start, length):
        names = refs(self.session.view())
        start %= len(names)
        with suppress(Refused):
            self.session.fold(names[start], names[min(start + length, len(names) - 1)], "Summary.")

    @rule()
    def fold_to_a_budget(self):
        self.session.fold_to(self.session.view().tokens // 2 + 1, lambda _: "Short.", spare=2)

    @rule(which=index, on=st.booleans())
    def switch_a_block(self, which, on):
        if blocks := self.session.blocks():
            with suppress(Refused):
                switch = self.session.reactivate if on else self.session.deactivate
                switch(self.pick(blocks, which).id)

    @rule()
    def haunt(self):
        self.session.adopt("helper", "b1")

    @rule(back=st.booleans())
    def sweep(self, back):
        name = self.session.id
        self.ledger.unsweep(name) if back else self.ledger.sweep(name, fix=True)

    @rule()
    def undo(self):
        with suppress(Refused):
            self.session.undo()

    @rule()
    def fork(self):
        before = self.sent
        self.session = self.session.fork(f"s{next(self.serial)}")
        assert self.sent == before

    @rule()
    def reopen(self):
        self.ledger.close()
        self.ledger = Ledger(self.ledger.location)
        self.session = self.ledger.session(self.session.id)

    @invariant()
    def the_api_accepts_the_view(self):
        assert api_rules.fault(self.dialect, self.sent) is None
        assert self.served.setdefault(self.session.version, self.sent) == self.sent

    @invariant()
    def state_stays_in_view(self):
        shown = self.session.view().messages
        for kind, messages in self.turns:
            assert kind not in STATE or messages[len(messages) // 2] in shown

    @invariant()
    def the_audit_has_everything(self):
        live = hosts_refs(self.session)
        assert [self.session.message(ref).body for ref in live] == self.history


@pytest.mark.parametrize("labels", [False, True], ids=["plain", "labelled"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_view_is_a_valid_request(tmp_path, dialect, labels):
    paths = (tmp_path / f"{number}.db" for number in count())
    examples = (400 if LONG else 12) * (2 if dialect == "anthropic" else 1)

    run_state_machine_as_test(
        lambda: Machine(next(paths), dialect, labels),
        settings=settings(max_examples=examples, stateful_step_count=25),
    )
