"""A file that is read on from a bookmark gives the events that full passes give."""

import hashlib
import io
import json
import os
import random
from collections import Counter
from datetime import UTC, datetime
from itertools import accumulate

import pytest
import zstandard

from foldbook import Ledger, hosts
from foldbook.formats import jsonl
from foldbook.hosts import bookmark, telling
from tests.support.transcripts import (
    CLAUDE,
    CODEX,
    PI,
    at,
    boundary,
    claude,
    codex,
    item,
    pi,
    result,
    rollback,
    said,
    use,
)

PRIVATE = "quokka"  # in all the text, titles and paths of the stories below
FOLDER = f"/home/{PRIVATE}"


def claude_turn(n, parent=None, model="big"):
    """Its prompt is always the same."""
    call = claude(f"c{n}", f"u{n}", "assistant", use(f"call{n}"))
    reply = claude(f"a{n}", f"t{n}", "assistant", f"{PRIVATE} {n}")
    reply["message"]["content"] = [
        {"type": "thinking", "thinking": PRIVATE, "signature": "s"},
        {"type": "text", "text": f"{PRIVATE} {n}"},
    ]
    for record in (call, reply):
        record["message"] |= {"model": model, "usage": {"input_tokens": 9, "output_tokens": n + 1}}
    return [
        claude(f"u{n}", parent or f"a{n - 1}", "user", f"go on, {PRIVATE}", cwd=FOLDER),
        call,
        claude(f"t{n}", f"c{n}", "user", result(f"call{n}")),
        reply,
    ]


def claude_story():
    snapshot = {"type": "prompt_snapshot", "systemPrompt": [PRIVATE]}
    return [
        claude("a-1", None, "attachment", attachment=snapshot),
        {"type": "custom-title", "customTitle": f"{PRIVATE} best"},
        *claude_turn(0),
        *claude_turn(1),
        {"type": "ai-title", "aiTitle": f"{PRIVATE} second best"},
        {"type": "queue-operation", "operation": "enqueue", "content": f"{PRIVATE} waits"},
        *claude_turn(2),
        {"type": "queue-operation", "operation": "remove"},
        *claude_turn(3),
        boundary("b", "a3"),
        claude("summary", "b", "user", f"{PRIVATE} in short", isCompactSummary=True),
        *claude_turn(4, "summary"),
        *claude_turn(5),
    ]


def recorded_story():
    """Each request is recorded, and ends with a reminder that only the first has written out."""

    def hashed(message):
        content = message["content"]
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        plain = {"content": blocks, "role": message["role"]}
        text = json.dumps(plain, separators=(",", ":"), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    reminder = {"role": "user", "content": f"{PRIVATE} reminds"}
    records = [
        {"type": "api-request-shape", "shapeHash": "shape", "shape": {"system": PRIVATE}},
        {"type": "api-request-blob", "hash": hashed(reminder), "message": reminder},
    ]
    hashes, keep, base = [], 0, None
    for row in (row for n in range(5) for row in claude_turn(n)):
        if row["type"] == "assistant":
            row["requestRef"] = request = f"request-{row['uuid']}"
            fields = {"base": base, "keep": keep, "tail": [*hashes[keep:], hashed(reminder)]}
            records.append({"type": "api-request", "id": request, "shapeHash": "shape", **fields})
            keep, base = len(hashes), request
        records.append(row)
        hashes.append(hashed(row["message"]))
    return records


def codex_turn(n):
    usage = {"input_tokens": 10 + n, "output_tokens": 1}
    return [
        codex("turn_context", model="big"),
        *said(f"go on, {PRIVATE}"),
        codex("response_item", type="function_call", call_id=f"c{n}", name="ls", arguments="{}"),
        codex("event_msg", type="token_count", info={"last_token_usage": usage}),
        codex("response_item", type="function_call_output", call_id=f"c{n}", output=PRIVATE),
        *said(f"all done, {PRIVATE}"),
    ]


def codex_story():
    kept = [item("user", f"first, {PRIVATE}"), item("user", f"{PRIVATE} in short")]
    return [
        codex("session_meta", id="s", cwd=FOLDER, base_instructions={"text": PRIVATE}),
        *said(f"first, {PRIVATE}"),
        *codex_turn(0),
        codex("event_msg", type="thread_name_updated", thread_name=PRIVATE),
        *codex_turn(1),
        *codex_turn(2),
        codex(
            "compacted",
            message=f"{PRIVATE} in short",
            replacement_history=[item("developer", PRIVATE), *kept],
        ),
        *codex_turn(3),
        *codex_turn(4),
    ]


def pi_turn(n, parent=None, model="big"):
    return [
        pi(f"u{n}", parent or f"a{n - 1}", content=f"go on, {PRIVATE}"),
        pi(f"a{n}", f"u{n}", content=[{"type": "text", "text": PRIVATE}], model=model),
    ]


def pi_story():
    return [
        {"type": "session", "version": 3, "id": "s", "cwd": FOLDER},
        pi("s0", None, role="system", content=PRIVATE),
        *pi_turn(0, "s0"),
        *pi_turn(1),
        pi("n1", "a1", "session_info", name=PRIVATE),
        *pi_turn(2, "n1"),
        *pi_turn(3),
    ]


ORDINARY = {
    "claude": claude_story(),
    "recorded": recorded_story(),
    "codex": codex_story(),
    "pi": pi_story(),
}
EVENTFUL = {
    "claude": CLAUDE,
    "codex": CODEX,
    "pi": PI,
    "claude-rewind": [*claude_story(), *claude_turn(6, "a1"), *claude_turn(7)],
    "claude-model": [*claude_story(), *claude_turn(6, model="small"), *claude_turn(7)],
    "claude-again": [*claude_story(), *claude_turn(1), *claude_turn(6)],
    "claude-out-of-order": [*claude_story(), *claude_turn(7), *claude_turn(6), *claude_turn(8)],
    "claude-kept": [
        *claude_story(),
        boundary("b2", "a4", preservedMessages={"uuids": ["u5", "c5", "t5", "a5"]}),
        *claude_turn(6, "b2"),
    ],
    "codex-rollback": [*codex_story(), rollback(2), *codex_turn(5), rollback(1), *codex_turn(6)],
    "codex-old-compaction": [*codex_story()[:-12], codex("compacted", message="old"), *said("u")],
    "codex-late-output": [*codex_story(), *codex_turn(5)[:3], *codex_turn(6), codex_turn(5)[4]],
    "pi-branch": [*pi_story(), *pi_turn(4, "a0"), *pi_turn(5, model="small"), *pi_turn(6)],
}


def lines_of(records):
    return [(json.dumps({"timestamp": at(n)} | r) + "\n").encode() for n, r in enumerate(records)]


class Pair:
    """Two ledgers that import the same file. One of them never uses a bookmark."""

    def __init__(self, ledger, other, file, monkeypatch):
        self.ledgers, self.file, self.passes = (ledger, other), file, Counter()
        self.ledger = ledger
        load, from_events = bookmark.load, telling.Told.from_events

        def counted(*arguments):
            self.passes["full"] += self._reads_on
            return from_events(*arguments)

        monkeypatch.setattr(bookmark, "load", lambda *a: load(*a) if self._reads_on else None)
        monkeypatch.setattr(telling.Told, "from_events", counted)

    def take(self, data):
        """Gives whether it took a full pass."""
        self.file.write_bytes(data)
        before, outcomes = self.passes["full"], []
        for ledger in self.ledgers:
            self._reads_on = ledger is self.ledger
            report = ledger.import_paths(self.file)
            heads = rows(ledger, "SELECT session, version, head FROM catalogue ORDER BY session")
            outcomes.append((report.sessions, report.errors, heads))
        assert outcomes[0] == outcomes[1]
        return self.passes["full"] > before


def rows(ledger, sql, *values):
    with ledger._storage.writing("s"):
        return list(map(tuple, ledger._storage.db.rows(sql, values)))


def noon():
    return datetime(2030, 6, 1, 12, tzinfo=UTC)


@pytest.fixture
def where(tmp_path):
    return tmp_path / "ledger.db"


@pytest.fixture
def pair(where, tmp_path, monkeypatch):
    monkeypatch.setattr(telling, "SMALLEST_BOOKMARKED", 0)
    monkeypatch.setattr(telling, "TOLD_AGAIN", 0)
    with Ledger(where, clock=noon) as ledger, Ledger(tmp_path / "other.db", clock=noon) as other:
        yield Pair(ledger, other, tmp_path / f"{PRIVATE}.jsonl", monkeypatch)


@pytest.mark.parametrize("told_again", [0, 1500])
@pytest.mark.parametrize("story", ORDINARY)
def test_turns_titles_and_compactions_need_no_full_pass(pair, monkeypatch, story, told_again):
    monkeypatch.setattr(telling, "TOLD_AGAIN", told_again)
    first, *later = list(accumulate(lines_of(ORDINARY[story])))[5:]
    pair.take(first)

    for data in later:
        assert not pair.take(data[:-20])
        assert not pair.take(data)
        ((file, saved),) = rows(pair.ledger, "SELECT file, data FROM bookmarks")
        assert PRIVATE.encode() not in file.encode() + saved


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("story", EVENTFUL)
def test_what_reaches_back_gives_the_same_events(pair, story, step):
    cuts = list(accumulate(lines_of(EVENTFUL[story])))

    for data in reversed(cuts[:-18:-step]):
        pair.take(data)


@pytest.mark.parametrize("host", ["claude-code", "codex", "pi"])
def test_samples_give_the_same_events(pair, samples, host):
    for sample in sorted((samples / host).glob("*.jsonl")):
        if len(data := sample.read_bytes()) < 500_000:
            pair.file = pair.file.with_name(sample.name)
            for end in sorted(random.Random(1).sample(range(len(data)), 4)):
                pair.take(data[:end])


@pytest.fixture
def begun(pair):
    """Has all but the last turn of a story. Gives the whole."""
    lines = lines_of(claude_story())
    pair.take(b"".join(lines[:-4]))
    return b"".join(lines)


class TestOnEachDatabase:
    @pytest.fixture
    def where(self, location):
        return location

    def test_a_pin_does_not_matter(self, pair, begun):
        for ledger in pair.ledgers:
            ledger.session("s").pin(ledger.session("s").view().entries[-1].ref)

        assert not pair.take(begun)


def test_a_redaction_means_a_full_pass(pair, begun):
    for ledger in pair.ledgers:
        ledger.redact_ref("s", "m00001", fix=True)

    assert pair.take(begun)


def test_another_file_of_the_session_means_a_full_pass(pair, begun, tmp_path):
    copy = tmp_path / "copy.zst"
    copy.write_bytes(zstandard.compress(b"".join(begun.splitlines(keepends=True)[:-3])))
    for ledger in pair.ledgers:
        ledger.import_paths(copy)

    assert pair.take(begun)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"best", b"BEST"),
        lambda data: data.replace(b"quokka 4", b"quokka 40"),
        lambda data: data[: len(data) // 2],
    ],
    ids=["start", "end", "shrunken"],
)
def test_a_file_that_has_not_just_grown_means_a_full_pass(pair, begun, change):
    assert pair.take(change(begun))


def test_an_edit_that_keeps_a_files_size_and_time_means_a_full_pass(pair, begun, monkeypatch):
    monkeypatch.setattr(bookmark, "_digest", lambda *_: "the edit lies where nothing is compared")
    pair.take(begun)
    before, passes = pair.file.stat(), pair.passes["full"]
    pair.file.write_bytes(begun.replace(b"best", b"BEST"))
    os.utime(pair.file, ns=(before.st_atime_ns, before.st_mtime_ns))

    pair._reads_on = True
    pair.ledger.import_paths(pair.file)

    assert pair.passes["full"] == passes + 1


def test_another_parser_means_a_full_pass(pair, begun, monkeypatch):
    monkeypatch.setattr(hosts, "PARSER_VERSION", hosts.PARSER_VERSION + 1)

    assert pair.take(begun)


def signed(data):
    return hashlib.sha256(data).digest() + data


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-1],
        lambda data: data.replace(b"true", b"null"),
        lambda _: b"",
        lambda _: signed(b"[]\n"),
    ],
)
def test_a_damaged_bookmark_means_a_full_pass(pair, begun, damage):
    ((data,),) = rows(pair.ledger, "SELECT data FROM bookmarks")
    rows(pair.ledger, "UPDATE bookmarks SET data = ?", damage(data))

    assert pair.take(begun)


def test_a_message_that_an_earlier_import_left_out_needs_no_full_pass(pair, monkeypatch):
    records = claude_story()
    note = {"attachment": {"type": "note"}, "timestamp": at(0)}
    left_out = claude("note", "a4", "attachment", **note)
    records[-4:] = [left_out, *claude_turn(5, "note"), *claude_turn(6), *claude_turn(7)]
    pair.take(b"".join(lines_of(records[:-8])))
    left_out["rendered"] = [{"content": "a note"}]
    monkeypatch.setattr(hosts, "PARSER_VERSION", hosts.PARSER_VERSION + 1)

    assert pair.take(b"".join(lines_of(records[:-4])))
    assert not pair.take(b"".join(lines_of(records)))
    assert pair.take(b"".join(lines_of([*records, *claude_turn(8, "note")])))


def test_a_small_file_gets_no_bookmark(ledger, tmp_path):
    file = tmp_path / "s.jsonl"
    file.write_bytes(b"".join(lines_of(claude_story())))

    assert ledger.import_paths(file).sessions
    assert rows(ledger, "SELECT data FROM bookmarks") == []


def test_a_file_with_a_bom_and_crlf_is_read_on(pair):
    lines = [line.replace(b"\n", b"\r\n\r\n") for line in lines_of(codex_story())]
    pair.take(b"\xef\xbb\xbf" + b"".join(lines[:-6]))

    assert not pair.take(b"\xef\xbb\xbf" + b"".join(lines))


@pytest.mark.parametrize(
    "line",
    [
        b"[1%b]" % (b"0" * 30),
        b"[NaN,1e999,-0,0.1]",
        b'"\\ud83d"',
        b'"\xff"',
        b"{}{}",
        b'{"a{"b":1}',
    ],
)
def test_odd_lines_are_read_as_json_reads_them(line):
    data, notes, expected_notes = b"{}\n%b\n{}" % line, [], []
    expected = list(jsonl.json_lines(io.BytesIO(data), lambda *note: expected_notes.append(note)))

    found = jsonl.located_values(io.BytesIO(data), lambda *note: notes.append(note))

    assert repr([(number, value) for number, _, value in found]) == repr(expected)
    assert notes == expected_notes
