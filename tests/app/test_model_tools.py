import json

import pytest

from tests.support.talk import DIALECTS, chat, exchange, pairing_fault, refs, user

RANGE = {"startId": "m00001", "endId": "m00004", "summary": "Four messages.", "topic": "start"}


@pytest.fixture
def session(session):
    session.append(chat(12))
    return session


@pytest.mark.parametrize(
    "arguments",
    [
        {"content": [RANGE]},
        {"content": RANGE},
        {"content": json.dumps([RANGE])},
        json.dumps({"content": json.dumps([RANGE])}),
        RANGE,
        [RANGE],
        RANGE | {"startId": "[ref:m00001]", "endId": 4},
    ],
)
def test_compress_takes_its_arguments_as_models_send_them(session, arguments):
    answer = session.call_tool("compress", arguments)

    assert answer == (
        "Folded 4 entries, m00001 to m00004, into b1 (tier 1), saving 10 tokens.\n"
        "The context is now about 74 tokens."
    )
    assert session.block("b1").topic == "start"


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("compress", RANGE | {"startId": "m3"}, "m00003 is folded into b1. Use b1 instead."),
        ("compress", RANGE | {"startId": "m5", "endId": "m40"}, "its view runs from b1 to m00012."),
        ("compress", {"content": [{"startId": "m5"}]}, "lacks endId and summary"),
        ("compress", {"content": "[{"}, "not valid JSON"),
        ("compress", RANGE | {"summary": None}, "is blank"),
        ("decompress", {"blockId": "b7"}, "has no block b7"),
        ("decompress", {}, "a ref is missing"),
        ("search_context", {"query": 3}, "`query` must be"),
        ("expand", {}, "Use one of compress, decompress"),
    ],
)
def test_a_refusal_tells_the_model_the_true_cause(session, name, arguments, cause):
    session.call_tool("compress", RANGE)
    version = session.version

    answer = session.call_tool(name, arguments)

    assert answer.startswith("Nothing was changed: ")
    assert (cause in answer, session.version) == (True, version)


def test_a_model_can_find_and_read_what_was_folded(session):
    session.call_tool("compress", RANGE | {"endId": "m2"})

    assert session.call_tool("search_context", {"query": "MESSAGE 2"}) == (
        "1 found. Pass a ref to decompress to read it whole.\nm00002 (assistant, in b1): message 2"
    )
    assert session.call_tool("decompress", {"blockId": "b1"}) == (
        "[m00001 user]\nmessage 1\n\n[m00002 assistant]\nmessage 2"
    )
    assert session.call_tool("context_status") == (
        "The context has 11 entries, about 88 tokens.\nBlocks: b1 (18 tokens).\n"
        "Worth compressing: m00003 to m00006 (28 tokens)."
    )
    assert refs(session.view())[0] == "b1"


def test_long_originals_come_a_page_at_a_time(session):
    session.append([user("a" * 20_000 + "the end")])

    assert session.call_tool("decompress", {"blockId": "m13"}).endswith("with offset 20000.]")
    assert session.call_tool("decompress", {"blockId": "m13", "offset": 20_000}).endswith("the end")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_answers_come_as_messages_of_the_replys_dialect(session, dialect):
    made = exchange(dialect, "c1", "c2", tool="context_status")
    reply = made[:3] if dialect == "openai-responses" else made[:1]

    assert pairing_fault(session.append([*reply, *session.answer_tools(reply)]).messages) is None
    assert session.answer_tools(exchange(dialect, "c3", tool="somebody_elses")) == []
