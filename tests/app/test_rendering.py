"""Where a view puts labels and cache markers."""

import pytest

from foldbook import Ledger
from tests.support.shapes import SHAPES, function_call, text, use
from tests.support.talk import assistant, chat, user

HOUR = {"type": "ephemeral", "ttl": "1h"}
MINUTES = {"type": "ephemeral"}


def marked(history, **markers):
    """`m3=HOUR` puts that marker on the third message."""
    history = list(history)
    for name, marker in markers.items():
        message = history[int(name[1:]) - 1]
        content = [text(message["content"]) | {"cache_control": marker}]
        history[int(name[1:]) - 1] = message | {"content": content}
    return history


def markers(view):
    return {
        entry.ref.replace("0", ""): block["cache_control"]
        for entry, message in zip(view.entries, view.messages, strict=True)
        for block in message["content"]
        if "cache_control" in block
    }


def test_a_view_has_the_markers_of_the_last_history_and_no_others(ledger, session):
    for length in range(2, 9):
        view = session.sync(marked(chat(length), m1=HOUR, **{f"m{length}": MINUTES}))

        assert markers(view) == {"m1": HOUR, f"m{length}": MINUTES}
    with Ledger(ledger.location) as other:
        assert other.session("s").view().messages == view.messages
    assert markers(session.sync(chat(9))) == {}
    assert markers(session.view(at=view.version)) == {"m1": HOUR, "m8": MINUTES}


def test_moving_a_marker_records_nothing(session):
    version = session.sync(marked(chat(4), m4=MINUTES)).version

    view = session.sync(marked(chat(4), m2=HOUR))

    assert (view.version, markers(view)) == (version, {"m2": HOUR})


def test_a_marker_on_a_folded_message_moves_to_its_summary(session):
    session.sync(marked(chat(6), m2=HOUR, m3=MINUTES, m6=MINUTES))

    session.fold("m1", "m4", "Summary.")

    assert markers(session.view()) == {"b1": HOUR, "m6": MINUTES}


def test_a_short_marker_does_not_move_ahead_of_a_long_one(session):
    session.sync(marked(chat(7), m3=HOUR, m5=MINUTES))
    session.pin("m3")

    session.fold("m1", "m6", "Summary.")

    assert markers(session.view()) == {"m3": HOUR}


def test_appended_messages_keep_the_newest_four_markers(session):
    view = session.append(marked(chat(6), **{f"m{n}": MINUTES for n in range(1, 7)}))

    assert list(markers(view)) == ["m3", "m4", "m5", "m6"]


@pytest.mark.parametrize(
    ("dialect", "kind"),
    [
        ("anthropic", "tool search"),
        ("anthropic", "sources"),
        ("anthropic", "program"),
        ("anthropic", "system"),
        ("openai-responses", "program"),
    ],
)
def test_a_message_with_no_room_for_text_gets_no_label(ledger, dialect, kind):
    messages = SHAPES[dialect][kind]("c1")
    position = 2 if dialect == "openai-responses" else 1

    view = ledger.session("s", dialect=dialect).append(messages, labels=True)

    assert view.messages[position] == messages[position]


def test_a_label_comes_after_a_compaction_block(session):
    (message,) = SHAPES["anthropic"]["compaction"]("c1")

    view = session.append([message], labels=True)

    assert view.messages[0]["content"][:2] == [message["content"][0], text("[ref:m00001]")]


@pytest.mark.parametrize(
    "reply",
    [
        assistant([use("c1", "mcp_tool_use", server_name="zip") | {"name": "compress"}]),
        function_call("c1", namespace="zip") | {"name": "compress"},
    ],
    ids=["MCP", "namespaced"],
)
def test_another_tool_named_compress_is_not_answered(session, reply):
    session.append([user("zip it"), reply])

    assert session.answer_tools(reply) == []
