"""Each contender takes a turn and gives the context back. All commit with synchronous=FULL."""

import asyncio
import json
import sqlite3
from itertools import repeat

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from bench.workload import BLOCKS_PER_TIER, SPARED
from foldbook import Ledger


class Floor:
    """A bare durable commit of the turn, which gives no context back."""

    name = "bare SQLite commit"

    def __init__(self, path):
        self._db = sqlite3.connect(path)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, data TEXT)"
        )

    def turn(self, messages):
        with self._db:
            rows = [(json.dumps(message),) for message in messages]
            self._db.executemany("INSERT INTO messages (data) VALUES (?)", rows)

    def fold(self, summary):
        pass

    def close(self):
        self._db.close()


class Foldbook:
    name = "Foldbook"

    def __init__(self, path, session_id="3f2b8c1e-5d4a-4b7e-9c6f-0a1d2e3f4a5b"):
        self.ledger = Ledger(path)
        self.session = self.ledger.session(session_id, dialect="openai-chat")

    def context(self):
        return self.session.view().messages

    def turn(self, messages):
        return self.session.append(messages).messages

    def fold(self, summary):
        (oldest, *_) = self.session.foldable(spare=SPARED)
        block = self.session.fold(oldest.start, oldest.end, summary)
        while block.tier < 3:
            names = [entry.ref for entry in self.session.view().entries if entry.ref[0] == "b"]
            if len(names) < BLOCKS_PER_TIER:
                break
            if self.session.block(names[-BLOCKS_PER_TIER]).tier != block.tier:
                break
            block = self.session.fold(names[-BLOCKS_PER_TIER], names[-1], summary)

    def close(self):
        self.ledger.close()


def folded(blocks, summary):
    """The summaries that are left when one more is added: ten make one of the next tier."""
    blocks = [*blocks, [1, summary]]
    while blocks[-1][0] < 3 and [t for t, _ in blocks].count(blocks[-1][0]) == BLOCKS_PER_TIER:
        blocks[-BLOCKS_PER_TIER:] = [[blocks[-1][0] + 1, summary]]
    return blocks


class Chat(Aggregate):
    def __init__(self):
        self.blocks = []
        self.messages = []

    @event("Said")
    def say(self, message):
        self.messages.append(message)

    @event("Folded")
    def fold(self, summary):
        self.blocks = folded(self.blocks, summary)
        del self.messages[:-SPARED]


class TunedChats(Application):
    snapshotting_intervals = {Chat: 100}


class Eventsourcing:
    """The textbook design, one event a message, with snapshots and an uncopied cache."""

    name = "tuned eventsourcing"

    def __init__(self, path, application=TunedChats):
        settings = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(path)}
        settings |= {"AGGREGATE_CACHE_MAXSIZE": "10", "DEEPCOPY_FROM_AGGREGATE_CACHE": "n"}
        self.app = application(env=settings)
        if not self.app.recorder.max_notification_id():
            self.app.save(Chat())
        self._id = self.app.recorder.select_notifications(1, 1)[0].originator_id

    def context(self):
        return self._shown(self.app.repository.get(self._id))

    def turn(self, messages):
        chat = self.app.repository.get(self._id)
        for message in messages:
            chat.say(message)
        self.app.save(chat)
        return self._shown(chat)

    def fold(self, summary):
        chat = self.app.repository.get(self._id)
        chat.fold(summary)
        self.app.save(chat)

    def close(self):
        self.app.close()

    def _shown(self, chat):
        return [{"role": "user", "content": text} for _, text in chat.blocks] + chat.messages


class AgentsSession:
    name = "OpenAI Agents SQLiteSession, last 200"

    def __init__(self, path):
        from agents import SQLiteSession

        self._session = SQLiteSession("bench", path)
        self._loop = asyncio.new_event_loop()
        self.limits = repeat(200)  # how many items each turn gives back

    def turn(self, messages):
        async def take():
            await self._session.add_items(messages)
            return await self._session.get_items(limit=next(self.limits))

        return self._loop.run_until_complete(take())

    def fold(self, summary):
        pass

    def close(self):
        self._session.close()
        self._loop.close()


class LangGraph:
    name = "LangGraph, bounded, durability exit"

    def __init__(self, path):
        from langgraph.checkpoint.sqlite import SqliteSaver
        from langgraph.graph import START, MessagesState, StateGraph

        self._db = sqlite3.connect(path, check_same_thread=False)
        builder = StateGraph(MessagesState).add_node("agent", lambda state: {})
        self._graph = builder.add_edge(START, "agent").compile(SqliteSaver(self._db))

    def turn(self, messages):
        config = {"configurable": {"thread_id": "bench"}}
        return self._graph.invoke({"messages": messages}, config, durability="exit")["messages"]

    def fold(self, summary):
        from langchain_core.messages import RemoveMessage

        removals = [RemoveMessage(id=message.id) for message in self.turn([])[:-SPARED]]
        self.turn([*removals, {"role": "user", "content": summary}])

    def close(self):
        self._db.close()
