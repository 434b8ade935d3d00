import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldbook import AmbiguousSession, InvalidInput, Ledger
from tests.support import bili
from tests.support.story import tell_everything
from tests.support.talk import assistant, chat, exchange, m, refs, user


def test_each_step_says_what_it_did_to_the_view(stored):
    story, shown = tell_everything(stored), set()

    for step in story.replay():
        view = story.view(at=step.version)
        shown = shown.difference(step.removed).union(step.added)
        assert (shown, step.tokens) == (set(refs(view)), view.tokens)


def test_a_replay_is_the_same_across_its_pages_and_from_any_start(session):
    for turn in range(600):
        session.append([user(f"turn {turn}")])

    steps = list(session.replay())

    assert [step.version for step in steps] == list(range(1, 602))
    assert list(session.replay(500, 520)) == steps[499:520]
    assert list(session.replay(datetime(2030, 6, 1, 12, 9, 59, tzinfo=UTC))) == steps[-2:]


def test_show_tells_a_messages_whole_life(ledger):
    story = tell_everything(ledger)

    events = [step.event for step in story.show("m3").events]

    assert events[:4] == [
        "messages.recorded",
        "block.committed",
        "block.committed",
        "messages.retired",
    ]
    assert "messages.restored" in events
    assert "orphans.excluded" not in events


def test_search_finds_live_folded_and_retired_text_and_names_what_hides_it(stored):
    session = stored.session("s")
    history = [user("needle one"), assistant("hay"), user("NEEDLE two"), assistant("Needle three")]
    session.sync(history)
    session.fold("m1", "m1", "A needle in a summary.")
    session.fold("b1", "m2", "Higher.")
    session.sync(history[:3])
    stored.session("other").append([user("needle four")])

    found = [(hit.session, hit.ref, hit.status, hit.block) for hit in stored.search("needle")]

    assert found == [
        ("other", "m00001", "live", None),
        ("s", "b1", "folded", "b2"),
        ("s", "m00004", "retired", None),
        ("s", "m00003", "live", None),
        ("s", "m00001", "folded", "b2"),
    ]
    assert [hit.ref for hit in session.search(r"needle t\w+e$", regex=True)] == m(4)
    assert len(stored.search("needle", limit=2)) == 2


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Die Straße ist lang", "STRASSE IST"),
        ("ПРИВЕТ, мир", "привет"),
        ("修复登录错误", "登录"),
        ('a "quoted"\nC:\\path', '"quoted"\nc:\\'),
        ("100% of (a.*b)", "% of (a.*"),
    ],
)
def test_search_ignores_case_in_any_script(session, text, query):
    session.append([user("." * 200 + text + "." * 200), user("role content")])

    (hit,) = session.search(query)

    assert " ".join(text.split()) in hit.snippet
    assert len(hit.snippet) < 150


@given(
    texts=st.lists(st.text('sSx"\\( ß', min_size=1, max_size=6), min_size=1, max_size=5),
    query=st.text('sSx"\\(ß', min_size=1, max_size=3),
)
def test_search_finds_what_reading_every_message_finds(tmp_path_factory, texts, query):
    with Ledger(tmp_path_factory.mktemp("search") / "ledger.db") as ledger:
        ledger.session("s").append(list(map(user, texts)))

        found = [hit.ref for hit in ledger.search(query)]

    holding = [n for n, text in enumerate(texts, 1) if query.casefold() in text.casefold()]
    assert found == m(*reversed(holding))


def test_search_sees_tool_arguments_but_not_the_json_around_them(session):
    call, result = exchange("openai-chat", "c1")
    call["tool_calls"][0]["function"]["arguments"] = json.dumps({"path": "登录.py"})
    session.append([call, result])

    assert [hit.ref for hit in session.search("登录")] == m(1)
    assert session.search("tool_call_id") == []
    with pytest.raises(InvalidInput, match="not a regular expression"):
        session.search("(", regex=True)


def test_a_prefix_names_a_session_and_an_exact_id_wins(ledger):
    for name in ("fix", "fix-login", "fix-logout"):
        ledger.session(name)

    assert [ledger.find("fix").id, ledger.find("fix-logi").id] == ["fix", "fix-login"]
    with pytest.raises(AmbiguousSession, match="fix-login, fix-logout"):
        ledger.find("fix-log")


def test_markdown_fences_all_text(ledger):
    session = ledger.session("s", title="A *title*")
    session.append([*chat(1), assistant("```\n![](http://example.invalid/x.png)\n```")])
    session.fold("m1", "m1", "Summary.")

    assert session.markdown(full=True) == (
        "# A \\*title\\*\n\nSession s, version 3, with nothing folded.\n"
        "\n## m00001 user\n\n```text\nmessage 1\n```\n"
        "\n## m00002 assistant\n\n````text\n```\n![](http://example.invalid/x.png)\n```\n````\n"
    )
    assert "## b1 summary" in session.markdown()


def test_search_sees_the_originals_that_a_source_kept_and_any_white_space(ledger, tmp_path):
    ledger.import_paths(bili.save(tmp_path / "store"))

    assert [hit.ref for hit in ledger.search("originals\n  of b2")] == ["b2"]
