import json
import pickle
import random
from datetime import UTC, datetime
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from foldbook import InvalidInput, Ledger
from foldbook.app.queries.search import run
from foldbook.app.queries.search.patterns import _without_punctuation
from foldbook.formats import dialects, escapes
from foldbook.formats.body import Body
from foldbook.formats.text import plain_text
from foldbook.store import bodies, packs, recent_bodies
from foldbook.store.bodies import BodyStore
from foldbook.store.search_index import segments, vocabularies
from tests.support.sql import pack_recent, sql
from tests.support.talk import assistant, user
from tests.support.transcripts import claude, write

RARE = "xylophonequagga"


@pytest.fixture(autouse=True)
def _several_packs_to_a_haystack(monkeypatch):
    monkeypatch.setattr(packs, "_PACK_BYTES", 64 * 1024)


@pytest.fixture
def small(monkeypatch):
    """Makes a few messages enough for several packs, vocabularies and segments."""
    monkeypatch.setattr(packs, "_PACK_BYTES", 80)
    monkeypatch.setattr(packs, "_WORTH_A_VOCABULARY", 160)
    monkeypatch.setattr(recent_bodies, "MOST_BYTES", 100)
    monkeypatch.setattr(recent_bodies, "_ROWS_BETWEEN_PACKINGS", 3)
    monkeypatch.setattr(vocabularies, "_SHELF_BYTES", 120)
    monkeypatch.setattr(vocabularies, "_WAITING_BYTES", 200)
    monkeypatch.setattr(vocabularies, "_PACKS_BETWEEN_COUNTS", 2)
    monkeypatch.setattr(segments, "_LENGTH", 2)
    monkeypatch.setattr(run, "_FEW_BODIES", 0)
    monkeypatch.setattr(run, "_BODIES_PER_PACK", 0.5)


def refs(hits):
    assert hits.errors == []
    return [hit.ref for hit in hits]


def marked(hit):
    return [hit.snippet[start:end] for start, end in hit.spans]


def hay(count, seed=0):
    """About 6 kB of everyday words each."""
    choices = random.Random(seed).choices
    words = [f"straw{number}" for number in range(200)]
    return [user(" ".join(choices(words, k=700))) for _ in range(count)]


def indexed_words(location):
    rows = sql(location, "SELECT words FROM vocabularies")
    return b"\n".join(zstandard.decompress(words) for (words,) in rows).decode()


PIECES = [
    "a",
    "B",
    "n",
    "u",
    "ab",
    "ß",
    "SS",
    "İ",
    "é",
    "É",
    "登录",
    "😀",
    "\ud83d",
    "1",
    " ",
    "\n",
]
PIECES += ["\xa0", "\r\n", "\\", "\\n", '"', "/", "(", "*", "\\u0061", "\\u00e9", "\x1b"]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


@st.composite
def quoted_texts(draw):
    text = draw(texts)
    for _ in range(draw(st.integers(0, 2))):
        text = json.dumps(text, ensure_ascii=draw(st.booleans()))
    return text


def has(text, query, words):
    wanted = (_without_punctuation(query) if words else query).casefold().split()
    for reading in escapes.readings(text):
        line = " ".join(reading.text.casefold().split())
        if all(word in line for word in wanted) if words else " ".join(wanted) in line:
            return True
    return False


@given(
    turns=st.lists(st.lists(quoted_texts(), min_size=1, max_size=5), min_size=1, max_size=6),
    queries=st.lists(st.lists(st.sampled_from(PIECES), max_size=3).map("".join), max_size=12),
    rebuilt=st.booleans(),
)
def test_the_index_finds_what_a_plain_scan_finds(small, tmp_path_factory, turns, queries, rebuilt):
    with Ledger(tmp_path_factory.mktemp("search") / "ledger.db") as ledger:
        said = []
        for number, turn in enumerate(turns):
            session = ledger.session(f"s{number % 2}")
            recorded = session.append(list(map(user, turn))).recorded
            shown = [plain_text(Body.of(user(text)).value(), dialects.PLAIN) for text in turn]
            said += [(session.id, *pair) for pair in zip(recorded, shown, strict=True)]
        if rebuilt:
            assert ledger.rebuild().drift == []
        readings = [reading.text for *_, text in said[:3] for reading in escapes.readings(text)]

        for query in filter(str.strip, queries + [text[1:-1] for text in readings]):
            found = ledger.search(query)
            best = ledger.search(query, words=True)

            assert [(hit.session, hit.ref) for hit in found] == [
                (name, ref) for name, ref, text in reversed(said) if has(text, query, False)
            ]
            assert {(hit.session, hit.ref) for hit in best} == {
                (name, ref) for name, ref, text in said if has(text, query, True)
            }
            assert ledger.search(query, limit=2) == found[:2]
            assert ledger.search(query, words=True, limit=2) == best[:2]


def test_a_rare_word_is_found_without_reading_the_other_packs(stored, monkeypatch):
    session = stored.session("s")
    session.append([*hay(40), user(f"A {RARE}."), *hay(40, seed=1)])
    for message in hay(130, seed=2):
        session.append([message])
    session.append([user(f"Hay {number}") for number in range(400)])
    read, unpack = [], bodies.unpacked
    monkeypatch.setattr(bodies, "unpacked", lambda data: read.append(unpack(data)) or read[-1])

    assert refs(stored.search(RARE[3:].upper())) == ["m00041"]
    assert sum(map(len, read)) < 300_000  # of more than a million


def test_a_common_word_with_a_limit_reads_only_the_newest(small, ledger, monkeypatch):
    for number in range(60):
        ledger.session("s").append([user(f"straw {number}")])
    read, unpack = [], bodies.unpacked
    monkeypatch.setattr(bodies, "unpacked", lambda data: read.append(data) or unpack(data))

    assert refs(ledger.search("straw", limit=2)) == ["m00060", "m00059"]
    assert len(read) < 10


def test_words_come_whole_then_close_then_newest(stored):
    session = stored.session("s")
    for text in (
        "Token refresh",
        "refresh token",
        "refresh the stale token",
        "refreshing tokens",
        "refresh alone",
        "a token to refresh",
    ):
        session.append([user(text)])

    hits = stored.search("token refresh", words=True)

    assert [int(ref[1:]) for ref in refs(hits)] == [2, 1, 6, 3, 4]
    assert marked(hits[1]) == ["Token", "refresh"]


@pytest.mark.parametrize(
    ("text", "query", "shown"),
    [
        ("ß" * 90 + "  die\n Straße.", "DIE STRASSE", "die Straße"),
        ("needle", "needle", "needle"),
        ("\n\n  a needle", "eed", "eed"),
        (json.dumps("in the café"), "café", "café"),
    ],
)
def test_a_hit_says_where_the_match_is_in_its_snippet(session, text, query, shown):
    session.append([user(text)])

    assert list(map(marked, session.search(query))) == [[shown]]


def test_filters_of_time_and_speaker(stored):
    session = stored.session("s")
    for message in (user("tea 1"), assistant("tea 2"), user("tea 3")):
        session.append([message])
    third, second, _ = session.search("tea")

    assert datetime(2030, 6, 1, tzinfo=UTC) < second.at < third.at
    assert refs(stored.search("tea", since=second.at)) == ["m00003", "m00002"]
    assert refs(stored.search("tea", until=second.at, limit=1)) == ["m00002"]
    assert refs(session.search("tea", speaker="user", until=second.at)) == ["m00001"]
    assert stored.search("tea", limit=0) == []


def test_a_project_takes_in_the_folders_below_it(stored, tmp_path, monkeypatch):
    for name in ("app", "app/web", "apple"):
        session_id = name.replace("/", "-")
        record = claude("u1", None, "user", "tea", sessionId=session_id, cwd=str(tmp_path / name))
        stored.import_paths(write(tmp_path / f"{session_id}.jsonl", [record]))
    stored.session("none").append([user("tea")])
    monkeypatch.chdir(tmp_path)

    for project in (tmp_path / "app", "app/"):
        found = {hit.project for hit in stored.search("tea", project=project)}
        assert found == {str(tmp_path / "app"), str(tmp_path / "app/web")}


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"speaker": "human"}, "no speaker 'human'"),
        ({"since": "yesterday"}, "must be a datetime"),
        ({"since": datetime(2030, 2, 1), "until": datetime(2030, 1, 1)}, "before it starts"),
        ({"project": 7}, "must be a folder"),
        ({"words": True, "regex": True}, "not both"),
    ],
)
def test_a_wrong_filter_is_named(ledger, options, problem):
    with pytest.raises(InvalidInput, match=problem):
        ledger.search("tea", **options)


def test_each_system_prompt_is_one_hit_and_is_kept_from_the_model(small, stored):
    session = stored.session("s")
    for system in ("Be brief.", "Be brief.", [{"type": "text", "text": "Be kind and brief."}]):
        session.record_request(session.sync([user("hi")], system=system), usage=None)

    found = [(hit.ref, hit.status, hit.snippet) for hit in stored.search("brief")]

    assert found == [("system", "live", "Be kind and brief."), ("system", "retired", "Be brief.")]
    assert session.call_tool("search_context", {"query": "brief"}).startswith("Nothing")


def test_images_and_signatures_stay_out_of_the_index_and_other_encoded_text_is_found(
    stored, location
):
    image, signature, output = (random.Random(n).randbytes(200).hex() for n in range(3))
    source = {"type": "base64", "media_type": "image/png", "data": image}
    thinking = {"type": "thinking", "thinking": "hm", "signature": signature}
    stored.session("s").append(
        [user([{"type": "image", "source": source}]), assistant([thinking]), user(output), *hay(30)]
    )

    listed = indexed_words(location)

    assert [text in listed for text in (image, signature, output)] == [False, False, True]
    assert refs(stored.search(output[50:70])) == ["m00003"]


REMOVALS = {
    "redact": lambda ledger: ledger.redact(RARE, fix=True),
    "erase": lambda ledger: ledger.redact_ref("s", "m1", fix=True),
    "rm": lambda ledger: ledger.remove("s", fix=True),
}


@pytest.mark.parametrize(
    ("removal", "is_pack_lost"),
    [("redact", False), ("erase", False), ("rm", False), ("redact", True), ("rm", True)],
)
def test_what_is_removed_leaves_no_trace_in_the_index(stored, location, removal, is_pack_lost):
    stored.session("s").append([user(f"The key is {RARE}."), *hay(30)])
    stored.session("other").append(hay(30)[20:])
    ((before,),) = sql(location, "SELECT words FROM vocabularies")
    assert RARE in indexed_words(location)
    if is_pack_lost:
        sql(location, "DELETE FROM packs WHERE id = 1")

    REMOVALS[removal](stored)

    assert RARE not in indexed_words(location)
    assert "straw7" in indexed_words(location)
    assert stored.search(RARE) == []
    if not location.startswith("postgresql"):
        files = b"".join(file.read_bytes() for file in Path(location).parent.glob("ledger.db*"))
        assert RARE.encode() not in files
        assert before[:40] not in files
        assert before[-40:] not in files


def test_what_a_redaction_leaves_of_a_message_is_found_in_its_place(small, stored):
    session = stored.session("s")
    for text in (f"first {RARE}", "hay", "more hay", "first again", "straw"):
        session.append([user(text)])
    stored.redact(RARE, fix=True)
    stored.rebuild()

    assert refs(stored.search("first")) == ["m00004", "m00001"]
    assert refs(stored.search("first [redacted]", limit=1)) == ["m00001"]


def test_packs_that_are_stored_without_the_rest_of_their_group_bring_only_their_own_words(ledger):
    made = packs.packed(map(Body.of, [user(RARE), *hay(40)]))
    sent = pickle.loads(pickle.dumps(list(made)))
    storage = ledger._repository.storage

    with storage.writing():
        BodyStore(storage.db).put_packs("s", sent[1:])

    assert RARE not in indexed_words(ledger.location)
    assert len(sql(ledger.location, "SELECT pack FROM waiting_packs")) == len(sent) - 1


@pytest.mark.parametrize(
    "damage",
    [
        ("DELETE FROM vocabularies",),
        ("UPDATE vocabularies SET words = ?", zstandard.compress(b"other")),
        ("UPDATE vocabularies SET masks = ?", b"garbage"),
        ("UPDATE vocabularies SET shelves = 'garbage'",),
        ("UPDATE segments SET bodies = ?", b""),
    ],
)
def test_a_wrong_index_is_noticed_and_rebuilt(small, stored, location, damage):
    session = stored.session("s")
    session.append([user(f"{word} " * 10) for word in ("one", RARE, "three", "four")])
    stored.rebuild()
    sql(location, *damage)

    assert "search index of session s" in stored.verify().errors[0].message
    assert [drift.projection for drift in stored.rebuild(check=True).drift] == ["search-index"]
    assert len(session.view().entries) == 4

    stored.rebuild()

    assert (stored.verify().ok, refs(stored.search(RARE))) == (True, ["m00002"])


def test_a_ledger_of_format_1_gets_its_index(stored, location):
    stored.session("s").append([user(RARE), *hay(3)])
    pack_recent(stored)
    for table in ("recent_bodies", "vocabularies", "waiting_packs", "segments"):
        sql(location, f"DROP TABLE {table}")
    sql(location, "UPDATE foldbook_meta SET value = '1' WHERE name = 'format'")

    with Ledger(location) as upgraded:
        assert (refs(upgraded.search(RARE)), upgraded.verify().ok) == (["m00001"], True)
    assert RARE in indexed_words(location)
    assert sql(location, "SELECT session FROM segments") == [("s",)]


def test_segments_that_are_noted_turn_by_turn_are_those_of_a_rebuild(stored, location):
    storage, session = stored._repository.storage, stored.session("s")
    noted = 0
    while noted < 80:
        session.append([user(f"turn {noted}")])
        with storage.writing("s"):
            added = list(storage.log.stored_events("s", noted))
            storage.log.segments.note(added)
        noted += len(added)
    rows = sql(location, "SELECT * FROM segments ORDER BY 2")

    assert stored.rebuild().drift == []
    assert [row[1:3] for row in rows] == [(1, 64), (65, 80)]
    assert sql(location, "SELECT * FROM segments ORDER BY 2") == rows


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("hello, world!", ["hello world"]),
        ("“world” (hello)…", ["hello world"]),
        ("foo.bar,", ["foo.bar in C++?"]),
        ("C++.", ["foo.bar in C++?"]),
        ("?", ["foo.bar in C++?"]),
    ],
)
def test_punctuation_around_a_word_does_not_count(session, query, found):
    session.append(list(map(user, ["hello world", "foo.bar in C++?", "foo bar in C"])))

    assert [hit.snippet for hit in session.search(query, words=True)] == found
