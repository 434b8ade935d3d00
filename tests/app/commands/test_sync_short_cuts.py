"""Whatever a sync skips, by its cache or by a stored digest, it does what reading it all does."""

import copy
import sqlite3
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import count, repeat
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from foldbook import InvalidInput, Ledger, LedgerError
from foldbook.app.commands import stored_sync, sync_cache
from foldbook.domain.sync import restore, shared_start
from foldbook.formats import stretches
from foldbook.projections.live_view import LiveView
from foldbook.store.open_session import OpenSession
from tests.support.programs import LONG
from tests.support.talk import SYSTEM, assistant, chat, exchange, m, refs, user

SECRET = "hunter2"
MARKER = {"cache_control": {"type": "ephemeral"}}
LOOKALIKES = [1, True, 1.0, "1", None, float("nan"), 0.0, -0.0, "\ud83d", "\\ud83d", 2**70]
LOOKALIKES += [[1], (1,), (True,), {1: 0}, {True: 0}, {"a": 1, "b": 2}, {"b": 2, "a": 1}, b"1"]


class SdkMessage(BaseModel):
    role: str
    content: Any


def noon():
    return datetime(2030, 6, 1, 12, tzinfo=UTC)


@contextmanager
def no_short_cuts():
    with (
        patch.object(OpenSession, "has_only_grown_since", return_value=False),
        patch.object(shared_start, "length_of", return_value=0),
    ):
        yield


@contextmanager
def counting_reads():
    with patch.object(sync_cache, "read_at", wraps=sync_cache.read_at) as read_at:
        yield read_at


def outcome(call):
    try:
        view = call()
    except LedgerError as error:
        return type(error), str(error)
    changes = view.recorded, view.retired, view.restored
    return view.version, view.tokens, refs(view), changes, repr(view.messages)


class Twins:
    """A host with two ledgers. One is synced as usual, and the other reads every message."""

    def __init__(self, folder):
        self.quick, self.slow = (Ledger(f"{folder}/{name}", clock=noon) for name in "qs")
        self.other_process = Ledger(f"{folder}/q", clock=noon)
        self._calls = count()
        self.history = [SYSTEM]
        for n in range(8):
            self.history += [user(f"ask {n} {SECRET * (n == 2)}"), *self.exchange(), user("go on")]
        self.uncompacted = list(self.history)
        self.sync(cold=True)

    def exchange(self):
        return exchange("anthropic", f"c{next(self._calls)}")

    def sync(self, cold):
        if cold:
            self.quick._repository.cache.clear()
            self.slow._repository.cache.clear()
        self.slow._repository.cache.entry("s").last_history = None
        history = copy.deepcopy(self.history)
        with no_short_cuts():
            expected = outcome(lambda: self.slow.session("s").sync(history))
        assert outcome(lambda: self.quick.session("s").sync(history)) == expected
        views = self.quick._repository.query("s", lambda x: (x.live_view, LiveView.of(x.session)))
        assert views[0] == views[1]
        if len(expected) == 2:
            self.history = self.slow.session("s").view().messages

    def change_the_history(self, how, where, value):
        history = self.history
        at = max(0, len(history) - 1 - where)
        old = history[at] if history else user("hello")
        if isinstance(old, SdkMessage):
            old = old.model_dump()
        content = old["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        cleared = [b | {"content": "cleared"} if "tool_use_id" in b else b for b in blocks]
        unmarked = [{k: v for k, v in b.items() if k not in MARKER} for b in blocks]
        toggled = unmarked if unmarked != blocks else [*blocks[:-1], blocks[-1] | MARKER]
        history[at : at + 1] = {
            "edit": [user("go on")],
            "insert": [user("go on"), old],
            "remove": [],
            "clear": [old | {"content": cleared}],
            "marker": [old | {"content": toggled}],
            "sdk": [SdkMessage(**old)],
            "key order": [dict(reversed(old.items()))],
            "id": [old | {"id": f"id{where % 3}"}],
            "value": [old | {"metadata": value}],
        }.get(how, [old])
        if how == "rewind":
            del history[at + 1 :]
        elif how == "truncate":
            del history[1 : where % 6]
        elif how == "compact":
            self.uncompacted = list(history)
            history[1:at] = [user(f"Summary {next(self._calls)}")]
        elif how == "go back":
            self.history, self.uncompacted = self.uncompacted, history
        elif how == "view":
            self.history = self.slow.session("s").view(labels=where % 2 == 0).messages
        elif how == "grow":
            history += [*self.exchange(), user("go on")][where % 3 :]

    def interfere(self, how, where):
        for ledger in self.other_process, self.slow:
            with suppress(LedgerError):
                act_on(ledger, how, where)

    def close(self):
        for ledger in self.quick, self.slow, self.other_process:
            ledger.close()


def act_on(ledger, how, where):
    session = ledger.session("s")
    shown = refs(session.view()) or m(1)
    span = shown[-1 - where % len(shown) :][:5]
    match how:
        case "append":
            session.append([user("go on")])
        case "fold":
            session.fold(span[0], span[-1], "In short.")
        case "retire":
            session.retire(span[0])
        case "undo":
            session.undo()
        case "erase":
            ledger.redact_ref("s", span[0], fix=True)
        case "redact":
            ledger.redact(SECRET, fix=True)
        case "remove session":
            ledger.remove("s", fix=True)
            ledger.session("s").append(chat(40))
        case "adopt":
            other = ledger.session("other")
            other.sync(chat(4))
            session.adopt(other, other.fold("m00001", "m00002", "Elsewhere.").id)
        case "sweep":
            ledger.sweep("s", fix=True)


HOST = ["grow", "grow", "edit", "insert", "remove", "clear", "marker", "sdk", "key order", "id"]
HOST += ["value", "rewind", "truncate", "view", "compact", "compact", "go back"]
OTHERS = ["append", "fold", "retire", "undo", "erase", "redact", "remove session", "adopt", "sweep"]
steps = st.tuples(
    st.sampled_from(HOST + OTHERS),
    st.integers(0, 8) | st.integers(0, 34),  # counted from the end
    st.sampled_from(LOOKALIKES),
    st.sampled_from(["cold", "cold", "warm", None]),
)


@settings(max_examples=500 if LONG else 15)
@given(st.lists(steps, min_size=3, max_size=10))
def test_every_sync_does_what_reading_all_of_the_history_does(script):
    with (
        TemporaryDirectory() as folder,
        patch.multiple(stored_sync, STRETCH=4, _UNSETTLED=1),
        patch.object(stretches, "STRETCH", 4),
        closing(Twins(folder)) as twins,
    ):
        for how, where, value, sync in script:
            if how in HOST:
                twins.change_the_history(how, where, value)
            else:
                twins.interfere(how, where)
            if sync:
                twins.sync(cold=sync == "cold")
        twins.sync(cold=True)


@pytest.mark.parametrize("how", OTHERS)
def test_a_digest_holds_no_longer_than_what_it_speaks_of(tmp_path, how):
    with closing(Twins(tmp_path)) as twins:
        twins.history += chat(72)
        twins.sync(cold=True)
        twins.interfere("adopt" if how == "sweep" else "fold", 80)
        twins.interfere(how, 60)
        twins.history.append(user("more"))
        twins.sync(cold=True)


def test_values_that_python_takes_for_equal_are_told_apart_cold_and_warm(tmp_path):
    with closing(Twins(tmp_path)) as twins:
        twins.history += chat(10)
        for value, is_cold in [*zip(LOOKALIKES, repeat(True)), *zip(LOOKALIKES, repeat(False))]:
            twins.history[1] = user("ask") | {"metadata": {"value": value}}
            twins.sync(cold=is_cold)
            twins.sync(cold=True)


def reads_of_a_cold_sync(location, history):
    with Ledger(location) as ledger, counting_reads() as read_at:
        assert ledger.session("s").sync(history).messages == history
    return read_at.call_count


def test_a_new_process_reads_only_the_end_of_a_history(location):
    history = chat(330)
    assert reads_of_a_cold_sync(location, history) == 330
    assert reads_of_a_cold_sync(location, [*history, user("more")]) == 11
    with Ledger(location) as ledger:
        ledger.session("s").append([assistant("reply")])
    history += [user("more"), assistant("reply")]
    assert reads_of_a_cold_sync(location, history) == 12
    history[310] = user("edited")
    assert reads_of_a_cold_sync(location, history) == 332 - 288


def test_a_new_process_reads_only_the_end_of_a_compacted_history(tmp_path):
    history = [user("In short."), *chat(400)[71:]]
    for each in (chat(400), history):
        reads_of_a_cold_sync(tmp_path / "ledger.db", each)
    assert reads_of_a_cold_sync(tmp_path / "ledger.db", history) == 10


def test_a_long_lived_process_keeps_the_digest_up_to_date(tmp_path):
    history = chat(330)
    with Ledger(tmp_path / "ledger.db") as ledger:
        for length in range(100, 331, 10):
            ledger.session("s").sync(history[:length])
    assert reads_of_a_cold_sync(tmp_path / "ledger.db", history) == 10


def test_the_second_sync_in_a_process_reads_only_what_is_new(tmp_path):
    reads_of_a_cold_sync(tmp_path / "ledger.db", chat(100))
    with Ledger(tmp_path / "ledger.db") as ledger:
        ledger.session("s").sync(chat(102))
        with counting_reads() as read_at:
            assert ledger.session("s").sync(chat(104)).recorded == m(103, 104)
    assert read_at.call_count == 2


def test_a_bad_message_under_the_digest_is_named(tmp_path):
    history = chat(100)
    reads_of_a_cold_sync(tmp_path / "ledger.db", history)
    history[4] = user(object())
    with pytest.raises(InvalidInput, match="message 5 cannot be recorded"):
        reads_of_a_cold_sync(tmp_path / "ledger.db", history)


def test_a_damaged_digest_is_passed_over_and_a_removed_session_leaves_none(tmp_path):
    path = tmp_path / "ledger.db"
    reads_of_a_cold_sync(path, chat(100))
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("UPDATE last_syncs SET data = substr(data, 1, 50)")
        assert reads_of_a_cold_sync(path, chat(100)) == 100
        with Ledger(path) as ledger:
            ledger.remove("s", fix=True)
        assert db.execute("SELECT * FROM last_syncs").fetchall() == []


def test_a_rolling_summary_reads_nothing_of_what_was_retired_long_ago(session):
    window = []
    with patch.object(restore, "_RetiredStretch", wraps=restore._RetiredStretch) as stretch:
        for n in range(30):
            window = [*window, user("go on"), assistant(f"reply {n}")][-8:]
            history = [SYSTEM, user(f"Summary {n}"), *window]
            assert session.sync(history).messages == history
    assert not stretch.called
