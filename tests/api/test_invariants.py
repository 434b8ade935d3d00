"""A host and an operator do anything in any order, and a naive model keeps score."""

import json
import shutil
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from foldbook import Ledger, Refused
from tests.support.programs import LONG
from tests.support.talk import (
    DIALECTS,
    SYSTEM,
    assistant,
    chat,
    exchange,
    pairing_fault,
    refs,
    user,
)

index = st.integers(0, 50)
kinds = st.sampled_from(["user", "assistant", "twin", "twin", "one call", "two calls"])
FOREIGN = "What a helper did in quite another conversation, at some length."


class Machine(RuleBasedStateMachine):
    """The model is the host's history, as a list of units that are never cut."""

    def __init__(self, dialect):
        super().__init__()
        self.dialect = dialect
        self.folder = Path(tempfile.mkdtemp())
        self.ledger = Ledger(self.folder / "ledger.db")
        self.session = self.ledger.session("s0", dialect=dialect)
        helper = self.ledger.session("helper")
        helper.append(chat(2))
        helper.fold("m1", "m2", FOREIGN)
        self.serial = count(1)
        self.head = [] if dialect == "anthropic" else [SYSTEM]
        self.units = []
        self.earlier = []  # histories that the host may go back to
        self.meanings = {}
        self.members = {}  # the refs that each summary was written about
        self.served = {}
        self.switched_off = set()
        self.send([self.unit(kind) for kind in ("user", "one call", "twin", "user", "twin")])

    def teardown(self):
        self.past_views_are_as_served()
        self.ledger.close()
        shutil.rmtree(self.folder)

    def unit(self, kind):
        number = next(self.serial)
        if kind == "twin":
            return [user("continue")]
        if kind in ("user", "assistant"):
            return [(user if kind == "user" else assistant)(f"text {number}")]
        return exchange(self.dialect, *(f"c{number}_{n}" for n in range(1 + (kind == "two calls"))))

    @property
    def history(self):
        return self.head + [message for unit in self.units for message in unit]

    def send(self, units):
        self.earlier.append(self.units)
        self.units = units
        self.session.sync(json.loads(json.dumps(self.history)), replace=True)

    def pick(self, items, position):
        return items[position % len(items)]

    # The host

    @rule(kind=kinds, how=st.sampled_from(["append", "raw", "view", "labelled view"]))
    def append(self, kind, how):
        unit = self.unit(kind)
        self.units = [*self.units, unit]
        if how == "append":
            view = self.session.append(unit)
        elif how == "raw":
            view = self.session.sync(self.history)
        else:
            view = self.session.sync(self.session.view(labels=how != "view").messages + unit)
        assert (len(view.recorded + view.restored), view.retired) == (len(unit), [])

    @precondition(lambda self: self.units)
    @rule(at=index, kind=kinds, removed=st.integers(0, 2), added=st.booleans())
    def edit(self, at, kind, removed, added):
        at %= len(self.units)
        self.send(self.units[:at] + [self.unit(kind)] * added + self.units[at + removed :])

    @rule(by=st.integers(1, 4))
    def rewind(self, by):
        self.send(self.units[:-by])

    @rule(by=st.integers(1, 3))
    def truncate(self, by):
        self.send(self.units[by:])

    @rule(to=index)
    def go_back(self, to):
        self.send(self.pick(self.earlier, to))

    @precondition(lambda self: any(len(unit) > 1 for unit in self.units))
    @rule(at=index)
    def clear_a_tool_result(self, at):
        target = self.pick([unit for unit in self.units if len(unit) > 1], at)
        last = json.loads(json.dumps(target[-1]).replace(': "output"', ': "cleared"'))
        shown = [ref for ref in refs(self.session.view()) if ref[0] == "b"]
        self.send([[*unit[:-1], last] if unit is target else unit for unit in self.units])
        assert [ref for ref in refs(self.session.view()) if ref[0] == "b"] == shown

    @rule()
    def resend(self):
        version = self.session.version
        assert self.session.sync(self.history).version == version

    # The operator

    @rule(start=index, length=st.integers(0, 4))
    def fold(self, start, length):
        if names := refs(self.session.view()):
            start %= len(names)
            self.commit(names[start], names[min(start + length, len(names) - 1)])

    @rule(first=index, second=index)
    def distil(self, first, second):
        if names := [ref for ref in refs(self.session.view()) if ref[0] == "b"]:
            self.commit(self.pick(names, first), self.pick(names, second))

    def commit(self, start, end):
        try:
            block = self.session.fold(start, end, "The same summary every time.")
        except Refused as refusal:
            assert "protected" in str(refusal)  # noqa: PT017  # only the system prompt is
            return
        members = [self.members.get(name, [name] * (name[0] == "m")) for name in block.covered]
        self.members[block.id] = [ref for group in members for ref in group]

    @precondition(lambda self: self.members)
    @rule(which=index)
    def deactivate(self, which):
        self.switched_off.add(self.session.deactivate(self.pick(list(self.members), which)).id)

    @precondition(lambda self: self.members)
    @rule(which=index)
    def reactivate(self, which):
        with suppress(Refused):
            self.switched_off.discard(
                self.session.reactivate(self.pick(list(self.members), which)).id
            )

    @rule()
    def haunt(self):
        self.session.adopt("helper", "b1")

    @rule()
    def sweep(self):
        self.ledger.sweep(self.session.id, fix=True)
        assert FOREIGN not in json.dumps(self.session.view().messages)

    @rule()
    def unsweep(self):
        self.ledger.unsweep(self.session.id)

    @rule()
    def undo(self):
        with suppress(Refused):
            self.session.undo()
            self.switched_off = {b.id for b in self.session.blocks() if b.cause == "manual"}

    @rule()
    def fork(self):
        self.session = self.session.fork(f"s{next(self.serial)}")

    @rule()
    def reopen(self):
        self.ledger.close()
        self.ledger = Ledger(self.folder / "ledger.db")
        self.session = self.ledger.session(self.session.id)

    @rule()
    def rebuild(self):
        report = self.ledger.rebuild()
        assert (report.drift, report.errors) == ([], [])
        self.past_views_are_as_served()

    # What must hold

    @invariant()
    def every_live_message_is_shown_exactly_once(self):
        ref_map = self.session.refs()
        live = [ref for ref, info in ref_map.items() if info.status != "retired"]
        assert [self.session.message(ref).body for ref in live] == self.history
        shown = []
        for name in refs(self.session.view()):
            members = map(self.session.message, self.members.get(name, ()))
            for member in members if name[0] == "b" else ():
                while member.replaced_by:
                    member = self.session.message(member.replaced_by)
                assert member.status == "folded" or member.cause == "truncated"
                shown += [member.ref] * (member.status == "folded")
            shown += [name] * (name[0] == "m")
        assert shown == live

    @invariant()
    def no_tool_exchange_is_cut(self):
        assert pairing_fault(self.session.view(labels=True).messages) is None

    @invariant()
    def no_ref_changes_its_meaning(self):
        view = self.session.view()
        for ref, message in zip(refs(view), view.messages, strict=True):
            assert self.meanings.setdefault(ref, message) == message
        assert self.served.setdefault(view.version, view.messages) == view.messages

    @invariant()
    def off_stays_off(self):
        assert self.switched_off.isdisjoint(refs(self.session.view()))

    def past_views_are_as_served(self):
        for version, messages in self.served.items():
            assert self.session.view(at=version).messages == messages


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_ledger_agrees_with_a_naive_model(dialect):
    effort = settings(max_examples=600 if LONG else 30, stateful_step_count=40)

    run_state_machine_as_test(lambda: Machine(dialect), settings=effort)
