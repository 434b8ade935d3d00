"""One session in which every kind of event occurs."""

import json

from tests.support import api_rules
from tests.support.talk import SYSTEM, assistant, chat, exchange, user

SECRET = "sk-live-4f9a2c"


def tell_everything(ledger):
    """Gives the fork, whose log has every kind of event but the one about signed thinking."""
    other = ledger.session("other")
    other.append(chat(3, "elsewhere"))
    other.fold("m1", "m3", "A long enough summary of what another conversation was about.")

    session = ledger.session("parent", title="Every event")
    history = [SYSTEM, *chat(6), *exchange("openai-chat", "c1"), user(f"my key is {SECRET}")]
    session.sync(history)
    session.record_request(session.view(), usage={"input_tokens": 90}, model="big", tools=[{}])
    session.pin("m4")
    session.fold("m2", "m5", "First part.", topic="start")
    session.unpin("m4")
    session.fold("m6", "m9", "Second part.")
    session.fold("b1", "b2", "Both parts.")
    session.sync([*history[:2], assistant("edited"), *history[3:]])
    session.sync(history)
    session.deactivate("b3", reason="too short")
    session.adopt(other, "b1")
    ledger.sweep("parent", fix=True)
    session.append([user(other.view().messages[0]["content"].partition("\n")[2])], key="k")
    ledger.unsweep("parent")
    ledger.redact(SECRET, fix=True)
    ledger.redact_ref("parent", "m6", fix=True)
    fork = session.fork("story")
    fork.sync([*history[:8], *exchange("openai-chat", "c1", output="cleared")[1:], history[9]])
    return fork


def tell_of_thinking(ledger):
    """Gives a session with signed thinking, some of it stale, and a cache marker."""
    session = ledger.session("thinker", dialect="anthropic")
    for turn in range(4):
        asked = user([{"type": "text", "text": f"ask {turn}", "cache_control": {"ttl": "1h"}}])
        sent = session.sync([*without_markers(session.view().messages), asked]).messages
        session.append(
            [assistant([api_rules.signed_thinking(sent), {"type": "text", "text": "."}])]
        )
        if turn == 2:
            session.fold("m3", "m4", "The second turn.")
    return session


def without_markers(messages):
    return json.loads(json.dumps(messages).replace(', "cache_control": {"ttl": "1h"}', ""))


def all_views(session):
    return [session.view(at=version).messages for version in range(1, session.version + 1)]
