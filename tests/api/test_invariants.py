"""A host and an operator do anything in any order, and a naive model keeps score."""

import json
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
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

from foldbook import Ledger, RefsExhausted, Refused
from tests.support.compacted import hosts_refs
from tests.support.programs import LONG
from tests.support.talk import (
    DIALECTS,
    SYSTEM,
    assistant,
    chat,
    exchange,
    m,
    pairing_fault,
    refs,
    user,
    without_thinking,
)

index = st.integers(0, 50)
kinds = st.sampled_from(["user", "assistant", "twin", "twin", "one call", "two calls"])
FOREIGN = "What a helper did in quite another conversation, at some length."
SECRETS = ["sk-even-4f9a2c", "sk-odd-77b1e0"]
TIGHT = 12  # a ref capacity that most runs use up


@dataclass(eq=False)
class Said:
    """One occurrence of a message. With a capacity, it can lose its ref to a later one."""

    ref: str
    body: dict
    is_erased: bool = False


class Machine(RuleBasedStateMachine):
    """The model is the host's history, as a list of units that are never cut."""

    def __init__(self, dialect, capacity):
        super().__init__()
        self.dialect = dialect
        self.capacity = capacity
        self.folder = Path(tempfile.mkdtemp())
        self.ledger = Ledger(self.folder / "ledger.db")
        self.session = self.ledger.session("s0", dialect=dialect, ref_capacity=capacity)
        helper = self.ledger.session("helper")
        helper.append(chat(2))
        helper.fold("m1", "m2", FOREIGN)
        self.serial = count(1)
        self.head = [] if dialect == "anthropic" else [SYSTEM]
        self.units = []
        self.earlier = []  # histories that the host may go back to
        self.meanings = {}  # what each ref or block id stands for
        self.members = {}  # the messages that each summary was written about
        self.served = {}
        self.pins = set()  # the first message of each pinned unit
        self.spared = set()  # messages that a fold may have gone around
        self.secrets = set()  # those that have been redacted
        self.erased_texts = set()
        self.compensations = {}  # for each version: what undoing it does to the model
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
            text = f"text {number} is long enough to be known again. Its key is "
            return [(user if kind == "user" else assistant)(text + SECRETS[number % 2])]
        return exchange(self.dialect, *(f"c{number}_{n}" for n in range(1 + (kind == "two calls"))))

    @property
    def history(self):
        return self.head + [message for unit in self.units for message in unit]

    def send(self, units, summary_at=None):
        before, self.units = self.units, units
        try:
            history = json.loads(json.dumps(self.history))
            view = self.session.sync(history, replace=summary_at is None, summary_at=summary_at)
        except RefsExhausted:
            assert len(self.history) + len(self.taken_refs()) > self.capacity
            self.units = before
            return
        self.earlier.append(before)
        self.note_recorded(view)

    def note_recorded(self, view):
        bodies = dict(zip(self.live_refs(), self.history, strict=True))
        for ref in view.recorded:
            if self.capacity is None or len(self.issued) < self.capacity:
                assert [ref] == m(len(self.issued) + 1)
            body = bodies[ref]
            self.meanings[ref] = Said(ref, body, json.dumps(body) in self.erased_texts)
        if view.recorded or view.restored:
            for members in self.members.values():
                members[:] = map(self.successor, members)

    def successor(self, said):
        """A tool result that is rewritten in place stays under its summary, with a new ref."""
        if self.meanings[said.ref] is not said:
            return said
        return self.meanings[self.session.message(said.ref).replaced_by or said.ref]

    @property
    def issued(self):
        return [name for name in self.meanings if name[0] == "m"]

    def live_refs(self):
        return hosts_refs(self.session)

    def refs_by_unit(self):
        live = iter(self.live_refs()[len(self.head) :])
        return [[next(live) for _ in unit] for unit in self.units]

    def exchange_around(self, at):
        """The units that go with this one. Some APIs join neighbouring replies into one."""

        def joins_next(number):
            last, following = self.units[number][-1], self.units[number + 1][0]
            is_reply = following.get("role") == "assistant" or following.get("type") == "reasoning"
            return self.dialect != "openai-chat" and last.get("role") == "assistant" and is_reply

        first = last = at
        while first > 0 and joins_next(first - 1):
            first -= 1
        while last + 1 < len(self.units) and joins_next(last):
            last += 1
        return slice(first, last + 1)

    def taken_refs(self):
        """Those of the conversation, and of what it has lost from under a shown summary."""
        return set(self.session.refs())

    def shown(self, said):
        """A message as it reads today."""
        text = json.dumps(said.body | {"content": "[redacted]"} if said.is_erased else said.body)
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        return json.loads(text)

    def pick(self, items, position):
        return items[position % len(items)]

    # The host

    @rule(kind=kinds, how=st.sampled_from(["append", "raw", "view", "labelled view"]))
    def append(self, kind, how):
        unit = self.unit(kind)
        last = self.capacity or len(self.issued) + len(unit)
        taken = self.taken_refs()
        unused = m(*range(len(self.issued) + 1, last + 1))
        free = unused + [ref for ref in sorted(self.issued) if ref not in taken]
        try:
            view = self.deliver(unit, how)
        except RefsExhausted:
            assert len(free) < len(unit)
            return
        self.units = [*self.units, unit]
        assert (len(view.recorded + view.restored), view.retired) == (len(unit), [])
        assert view.restored or view.recorded == free[: len(unit)]
        self.note_recorded(view)

    def deliver(self, unit, how):
        if how == "append":
            return self.session.append(unit)
        if how == "raw":
            return self.session.sync(self.history + unit)
        return self.session.sync(self.session.view(labels=how != "view").messages + unit)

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

    @precondition(lambda self: len(self.units) > 1)
    @rule(ahead=st.integers(0, 1), by=st.integers(1, 6), is_stated=st.booleans())
    def compact(self, ahead, by, is_stated):
        kept, summary = self.units[:ahead], self.unit("user")
        position = len(self.head) + sum(map(len, kept))
        self.send([*kept, summary, *self.units[ahead + by :]], position if is_stated else None)
        if is_stated and summary in self.units:
            newest = self.session.blocks()[-1]
            assert (newest.kind, newest.state) == ("host", "active")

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
            assert "protected" in str(refusal)  # noqa: PT017
            assert {start, end} <= self.protected_refs()
            return
        assert self.refs_of_units_led_by(self.pins).isdisjoint(block.covered)
        left_out = self.protected_refs().difference(block.covered)
        self.spared.update(self.meanings[ref] for ref in left_out)
        self.members[block.id] = []
        for name in block.covered:
            is_message = name[0] == "m"
            group = [self.meanings[name]] if is_message else self.members.get(name, [])
            self.members[block.id] += group

    def protected_refs(self):
        units = self.refs_by_unit()
        protected = set(self.live_refs()[: len(self.head)])
        for at, unit in enumerate(units):
            if self.meanings[unit[0]] in self.pins:
                protected.update(*units[self.exchange_around(at)])
        return protected

    def refs_of_units_led_by(self, messages):
        units = [unit for unit in self.refs_by_unit() if self.meanings[unit[0]] in messages]
        return set().union(*units)

    @precondition(lambda self: self.units)
    @rule(which=index)
    def pin(self, which):
        said = self.meanings[self.pick(self.refs_by_unit(), which)[0]]
        if said.ref not in refs(self.session.view()):
            with pytest.raises(Refused, match="folded"):
                self.session.pin(said.ref)
        elif said in self.pins:
            assert self.session.pin(said.ref) == []
        else:
            self.compensations[self.session.version + 1] = lambda: self.pins.discard(said)
            assert self.session.pin(said.ref) == [said.ref]
            self.pins.add(said)

    @precondition(lambda self: self.pins.intersection(self.meanings.values()))
    @rule(which=index)
    def unpin(self, which):
        said = self.pick([said for said in self.meanings.values() if said in self.pins], which)
        self.compensations[self.session.version + 1] = lambda: self.pins.add(said)
        assert self.session.unpin(said.ref) == [said.ref]
        self.pins.remove(said)

    @precondition(lambda self: self.units)
    @rule(at=index, member=index)
    def retire(self, at, member):
        before, span = self.units, self.exchange_around(at % len(self.units))
        names = [ref for unit in self.refs_by_unit()[span] for ref in unit]
        after = before[: span.start] + before[span.stop :]
        meant = [self.meanings[name] for name in names]

        def put_back():
            assert [self.meanings[name] for name in names] == meant
            # If the host has changed the conversation since, it may return between any two units.
            ahead = self.live_refs().index(names[0]) - len(self.head)
            starts = [sum(map(len, self.units[:n])) for n in range(len(self.units) + 1)]
            place = span.start if self.units is after else starts.index(ahead)
            self.units = self.units[:place] + before[span] + self.units[place:]

        self.compensations[self.session.version + 1] = put_back
        assert sorted(self.session.retire(self.pick(names, member))) == sorted(names)
        self.earlier.append(before)
        self.units = after

    @precondition(lambda self: len(self.secrets) < len(SECRETS))
    @rule(which=index)
    def redact_text(self, which):
        secret = self.pick([secret for secret in SECRETS if secret not in self.secrets], which)
        report = self.ledger.redact(secret, fix=True)
        assert report.errors == []
        if report.bodies:
            self.secrets.add(secret)  # one that is found nowhere is not remembered

    @rule(which=index)
    def redact_ref(self, which):
        """Only texts that had a key. Being long, they stay erased when sent again."""
        texts = [s for s in self.meanings.values() if "known again" in json.dumps(self.shown(s))]
        if texts:
            said = self.pick(texts, which)
            assert self.ledger.redact_ref(self.session.id, said.ref, fix=True).errors == []
            said.is_erased = True
            self.erased_texts.add(json.dumps(said.body))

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
        try:
            step = self.session.undo()[0]
        except Refused:
            return
        with self.ledger._storage.reading():
            undone = self.ledger._storage.log.event_at(self.session.id, step.version).event.undoes
        if undone in self.compensations:
            self.compensations.pop(undone)()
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
        live = self.live_refs()
        meant = [self.meanings[ref] for ref in live]
        assert [said.body for said in meant] == self.history
        assert [self.session.message(ref).body for ref in live] == list(map(self.shown, meant))
        shown = []
        for name in refs(self.session.view()):
            for said in self.members.get(name, ()):
                assert self.meanings[said.ref] is said  # its ref has not been issued again
                member = self.session.message(said.ref)
                assert member.status == "folded" or member.cause == "truncated"
                shown += [member.ref] * (member.status == "folded")
            shown += [name] * (name[0] == "m")
        assert sorted(shown) == sorted(live)
        # What a fold went around comes after its summary. All else is in order.
        in_order = set(live) - self.refs_of_units_led_by(self.spared)
        assert [ref for ref in shown if ref in in_order] == [ref for ref in live if ref in in_order]

    @invariant()
    def no_tool_exchange_is_cut(self):
        assert pairing_fault(self.session.view(labels=True).messages) is None

    @invariant()
    def no_ref_changes_its_meaning(self):
        view = self.session.view()
        entries = zip(refs(view), view.messages, strict=True)
        meant = [self.meanings.setdefault(ref, Said(ref, message)) for ref, message in entries]
        assert without_thinking(map(self.shown, meant)) == without_thinking(view.messages)
        assert self.served.setdefault(view.version, meant) == meant

    @invariant()
    def what_is_pinned_is_in_view(self):
        infos = list(map(self.session.refs().get, self.live_refs()))
        pinned = [info.ref for info in infos if self.meanings[info.ref] in self.pins]
        assert [info.ref for info in infos[len(self.head) :] if info.protected] == pinned
        assert {info.status for info in infos if info.protected} <= {"live"}

    @invariant()
    def a_hosts_block_has_its_summary_and_not_its_messages(self):
        history = [self.shown(self.meanings[ref]) for ref in self.live_refs()]
        for block in self.session.blocks():
            if (block.kind, block.state) == ("host", "active"):
                assert block.summary in json.dumps(history)
                covered = [self.session.message(ref) for ref in block.covered if ref[0] == "m"]
                assert all(message.cause for message in covered)

    @invariant()
    def off_stays_off(self):
        assert self.switched_off.isdisjoint(refs(self.session.view()))

    def past_views_are_as_served(self):
        for version, meant in self.served.items():
            past = self.session.view(at=version).messages
            assert without_thinking(past) == without_thinking(map(self.shown, meant))


@pytest.mark.parametrize("capacity", [None, TIGHT])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_ledger_agrees_with_a_naive_model(dialect, capacity):
    effort = settings(max_examples=300 if LONG else 8, stateful_step_count=40)

    run_state_machine_as_test(lambda: Machine(dialect, capacity), settings=effort)
