"""AsyncLedger, keyed appends, and the log."""

import asyncio
import logging
import threading

import pytest

from foldbook import AsyncLedger, AsyncSession, Ledger, NoLedger, Refused, Session
from tests.support.sql import sql
from tests.support.talk import assistant, chat, m, user

LONG_CHAT = chat(20, "a fairly long message with the secret word plover in it, number")


@pytest.mark.parametrize(("blocking", "awaited"), [(Ledger, AsyncLedger), (Session, AsyncSession)])
def test_every_call_can_be_awaited(blocking, awaited):
    names = {name for name in vars(blocking) if not name.startswith("_")}

    assert names - set(vars(awaited)) <= {"output"}  # which gives a file, whose writes block


def test_a_conversation(location):
    async def converse():
        async with AsyncLedger(location, actor="service") as ledger:
            session = await ledger.session("s")
            await session.append(chat(3))
            await session.fold("m1", "m2", "Summary.")
            fork = await session.fork("f")
            return await fork.version, (await fork.replay())[0].actor, await ledger.resolve("f")

    assert asyncio.run(converse()) == (4, "service", "f")


def test_a_ledger_is_opened_on_first_use(tmp_path):
    ledger = AsyncLedger(tmp_path / "none.db", create=False)

    with pytest.raises(NoLedger):
        asyncio.run(ledger.sessions())


def test_slow_summarizers_hold_no_thread_and_no_lock(ledger):
    async def converse():
        waiting, go_on = [], asyncio.Event()

        async def summarize(messages):
            waiting.append(messages.entries[0].ref)
            await go_on.wait()
            return "Summary."

        sessions = [await AsyncLedger(ledger).session(f"s{n}") for n in range(70)]
        for session in sessions:
            await session.append(LONG_CHAT)
        folds = [asyncio.create_task(session.fold_to(300, summarize)) for session in sessions]
        while len(waiting) < len(sessions):
            await asyncio.sleep(0.01)
        await sessions[0].append([user("meanwhile")])
        go_on.set()
        return await asyncio.gather(*folds)

    views = asyncio.run(asyncio.wait_for(converse(), 60))

    assert (max(view.tokens for view in views) <= 300, views[0].entries[-1].text) == (
        True,
        "meanwhile",
    )


def test_a_cancelled_call_is_over_when_the_cancellation_returns(tmp_path):
    begun, go_on = threading.Event(), threading.Event()

    def count(message):
        begun.set()
        return int(go_on.wait(60))

    async def converse():
        async with AsyncLedger(tmp_path / "ledger.db", count_tokens=count) as ledger:
            session = await ledger.session("s")
            task = asyncio.create_task(session.append(chat(1)))
            await asyncio.to_thread(begun.wait)
            for _ in range(2):
                task.cancel()
                await asyncio.sleep(0.02)
            was_waiting = not task.done()
            go_on.set()
            await asyncio.wait([task])
            return was_waiting, task.cancelled(), session.blocking.view().messages

    assert asyncio.run(converse()) == (True, True, chat(1))


def test_watching_ends_with_a_cancellation(ledger, home):
    async def watch():
        reports = AsyncLedger(ledger).watch(home)
        await anext(reports)
        await asyncio.wait_for(anext(reports), 0.1)

    with pytest.raises(TimeoutError):
        asyncio.run(watch())


def test_a_retry_with_the_same_key_adds_nothing(stored, location):
    stored.session("s").append(chat(300), key="turn-1")
    stored.session("s").append([user("later")], key="turn-2", system="New.")
    sql(location, "DELETE FROM append_keys")

    with Ledger(location) as other:
        session = other.session("s")
        version = session.version
        again = session.append(chat(300), key="turn-1", system="Old.")

    assert (again.version, again.recorded, again.system) == (version, m(*range(1, 301)), "New.")


def test_a_key_belongs_to_its_messages_and_its_session(ledger, session):
    session.append([user("one")], key="k")

    with pytest.raises(Refused, match="that key was used for other messages, from m00001 on"):
        session.append([user("two")], key="k")
    assert ledger.session("other").append([user("two")], key="k").recorded == m(1)


def test_a_retry_does_not_bring_back_what_was_erased(ledger, session, tmp_path):
    session.append([user("the plover"), assistant("yes")], key="k")
    ledger.redact_ref("s", "m1", fix=True)

    view = session.append([user("the plover"), assistant("yes")], key="k")

    assert (len(view.messages), ledger.redact("plover").bodies) == (2, 0)


def test_the_log_tells_what_happened_without_any_text(session, caplog):
    with caplog.at_level(logging.DEBUG, "foldbook"):
        session.append(LONG_CHAT)
        session.fold_to(300, lambda messages: "The plover.")

    assert "Folded m00001 to" in caplog.text
    assert "plover" not in caplog.text
