"""Files as people save them, files that are broken, and files that are past a limit."""

import copy
import json
import resource

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from foldbook import InvalidInput, Ledger, LedgerError
from tests.support import bili
from tests.support.programs import output_of, python
from tests.support.sql import sql
from tests.support.talk import DIALECTS, chat, exchange, user
from tests.support.transcripts import CLAUDE, CODEX, OPENCODE, PI, claude, write

AS_SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "\n\n")).encode(),
    "glued": lambda text: text.replace("\n", "", 3).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}
DOCUMENTS = {
    "opencode": {"info": {"id": "s", "revert": {}}, "messages": OPENCODE},
    "billion-context": bili.record(metadata={"orphanExcludedBlocks": {"b2": {}}}),
}


def view_of(path, data):
    path.write_bytes(data)
    with Ledger(path.with_suffix(".db")) as ledger:
        report = ledger.import_paths(path)
        assert report.errors == []
        return ledger.session("s").view().messages, report.skipped


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_imports_like_a_clean_one(tmp_path, form):
    texts = [write(tmp_path / "clean", records).read_text() for records in (CLAUDE, CODEX, PI)]
    texts += [json.dumps(document, indent=2) + "\n" for document in DOCUMENTS.values()]

    for n, text in enumerate(texts):
        saved = view_of(tmp_path / f"saved{n}.txt", AS_SAVED[form](text))
        assert saved == view_of(tmp_path / f"clean{n}.txt", text.encode())


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_request_as_people_save_it_records_like_a_clean_one(ledger, tmp_path, form):
    messages = [*chat(4), user("héllo \u2028 世界")]
    lines = "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in messages)

    for n, text in enumerate(
        [lines, json.dumps({"messages": messages}, indent=1), json.dumps(messages)]
    ):
        (tmp_path / "request").write_bytes(AS_SAVED[form](text))
        assert ledger.record(f"s{n}", tmp_path / "request").messages == messages


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (
            b'{"role": "user"}\n{"role": "user"}\n{"role": "us',
            "line 3 cannot be read: it is cut off",
        ),
        (b'[\n{"role": "user"},\n{"role": "us', "line 3, column 10"),
        (b'[{"role": "user", "content": "caf\xe9"}]', "line 1 is not UTF-8"),
        (b'{"role": "user"}\n{"role": "user", "content": "caf\xe9"}', "line 2 cannot be read"),
        (b'{"model": "m"}', 'no list under "messages"'),
        (b'{"input": "hi", "previous_response_id": "r"}', "holds only the new items"),
        (b"[" * 100_000, "nested more than 200"),
        ("\n".join(map(json.dumps, PI)).encode(), "Import it instead"),
        (b'[{"type": "session"}]', 'no "role"'),
    ],
    ids=range(10),
)
def test_a_request_that_cannot_be_read_starts_no_session(ledger, tmp_path, data, cause):
    (tmp_path / "request").write_bytes(data)

    with pytest.raises(InvalidInput, match=cause):
        ledger.record("s", tmp_path / "request")

    assert ledger.sessions() == []


def test_whatever_is_skipped_is_reported_with_its_line(tmp_path):
    first, second, third = (json.dumps(claude(f"u{n}", f"u{n - 1}", "user")) for n in (1, 2, 3))
    lines = [first, "rubbish", '{"type": "hologram"}', "[]", third[:30] + second, third[:30]]

    messages, skipped = view_of(tmp_path / "t.jsonl", "\n".join(lines).encode())

    assert messages == [user("u1"), user("u2")]
    assert [(problem.line, problem.message) for problem in skipped] == [
        (2, "it is not valid JSON"),
        (3, "record type hologram is unknown, and was passed over wherever it occurs"),
        (4, "it is not a JSON object"),
        (5, "it is not valid JSON"),
        (6, "it is cut off"),
    ]


def bomb(path, start, filler, gibibytes):
    chunk = zstandard.compress(filler * 2**24)
    path.write_bytes(start + chunk * (64 * gibibytes + 1))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: bomb(path, b"", b"\n", 4), "more than the limit of 4 GiB"),
        (lambda path: bomb(path, b"", b"x", 1), "line 1 is longer than 129 MiB"),
        (lambda path: bomb(path, b"BILIZSTD1\1\1", b" ", 1), "more than the limit of 1 GiB"),
        (
            lambda path: path.write_text(json.dumps(CLAUDE[0]) + "\n" + "[" * 10**6),
            "line 2 is nested",
        ),
    ],
    ids=["unpacked size", "line", "document", "nesting"],
)
def test_input_past_a_limit_is_refused_in_little_memory_with_nothing_recorded(
    tmp_path, make, cause
):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (600 * 2**20, 600 * 2**20))

    make(tmp_path / "input.jsonl")
    script = (
        "import sys, foldbook; ledger = foldbook.Ledger(sys.argv[1])\n"
        "print(ledger.import_paths(sys.argv[2]).errors[0].message, ledger.sessions())"
    )

    printed = output_of(
        python(script, tmp_path / "l.db", tmp_path / "input.jsonl", preexec_fn=cap_memory)
    )

    assert cause in printed
    assert printed.endswith(" []\n")


scalars = st.sampled_from(
    [None, True, 0, -1, 2, 1e400, 1.5, 10**30, "", "u1", "a1", "b1", "c1", "m00002", "\0\ud83d"]
)
junk = (
    scalars
    | st.lists(scalars, max_size=2)
    | st.dictionaries(st.sampled_from(["type", "id", "text"]), scalars)
)


@st.composite
def mangled(draw, original):
    """The original with a few values replaced, removed or repeated, at any depth."""
    value = copy.deepcopy(original)
    for _ in range(draw(st.integers(1, 4))):
        slots, pending = [], [value]
        while pending:
            holder = pending.pop()
            keys = list(holder) if isinstance(holder, dict) else range(len(holder))
            slots += [(holder, key) for key in keys]
            pending += [holder[key] for key in keys if isinstance(holder[key], dict | list)]
        if slots:
            holder, key = slots[draw(st.integers(0, 10**6)) % len(slots)]
            action = draw(st.sampled_from(["replace", "replace", "remove", "repeat"]))
            if action == "remove":
                del holder[key]
            elif action == "repeat" and isinstance(holder, list):
                holder.append(copy.deepcopy(holder[key]))
            else:
                holder[key] = draw(junk)
    return value


def assert_survives(folder, *sources):
    with Ledger(folder / "ledger.db") as ledger:
        for source in sources:
            ledger.import_paths(source)
        for info in ledger.sessions():
            session = ledger.session(info.id)
            assert len(session.view(labels=True).messages) == len(session.view().entries)
            assert session.report()
        assert (ledger.sweep(fix=True).errors, ledger.verify().errors) == ([], [])


@pytest.mark.parametrize("records", [CLAUDE, CODEX, PI], ids=["claude", "codex", "pi"])
@given(data=st.data())
def test_a_mangled_transcript_raises_nothing_and_damages_nothing(tmp_path_factory, records, data):
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, data.draw(mangled(records)))))

    assert_survives(
        folder, folder / "t.jsonl", write(folder / "clean.jsonl", records), folder / "t.jsonl"
    )


@pytest.mark.parametrize("name", DOCUMENTS)
@given(data=st.data())
def test_a_mangled_document_raises_nothing_and_damages_nothing(tmp_path_factory, name, data):
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "t.json").write_text(json.dumps(data.draw(mangled(DOCUMENTS[name]))))
    (folder / "clean.json").write_text(json.dumps(DOCUMENTS[name]))

    assert_survives(folder, folder / "t.json", folder / "clean.json", folder / "t.json")


@given(data=st.data())
def test_a_mangled_database_raises_nothing_and_damages_nothing(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("fuzz")
    path = bili.save(folder / "store", tail={"tailSeqs": [1, 0]}) / "index.db"
    for _ in range(2):
        table = data.draw(st.sampled_from(["sessions", "content", "messages", "blocks", "refs"]))
        column = data.draw(
            st.sampled_from([c[1] for c in sql(path, f"PRAGMA table_info({table})")])
        )
        value = data.draw(st.sampled_from([None, -1, 1.5, "", "own2", "[1]", "{", b"\xff\0"]))
        sql(path, f"UPDATE OR REPLACE {table} SET {column} = ? WHERE rowid % 2", value)

    assert_survives(folder, path)


@given(data=st.data())
def test_a_mangled_export_raises_nothing_and_damages_nothing(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("fuzz")
    with Ledger(folder / "source.db") as source:
        source.session("s").append(chat(2))
        source.export(folder / "t.jsonl")
    records = list(map(json.loads, (folder / "t.jsonl").read_text().splitlines()))
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, data.draw(mangled(records)))))

    assert_survives(folder, folder / "t.jsonl")


@pytest.mark.parametrize("dialect", DIALECTS)
@given(data=st.data())
def test_a_mangled_request_raises_only_our_own_errors(tmp_path_factory, dialect, data):
    folder = tmp_path_factory.mktemp("fuzz")
    clean = {"system": "Be brief.", "messages": [*chat(1), *exchange(dialect, "c1", "c2")]}

    with Ledger(folder / "ledger.db") as ledger:
        for request in (clean, data.draw(mangled(clean))):
            try:
                ledger.record("s", request)
            except LedgerError:
                assert ledger.session("s").view().messages == clean["messages"]
    assert_survives(folder)
