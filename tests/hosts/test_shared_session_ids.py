"""A sub-agent uses its parent's session id in billion-context, and then the parent returns."""

import json
from itertools import combinations

import pytest

from foldbook import Ledger
from tests.support import bili
from tests.support.bili import T0, block, row
from tests.support.talk import refs


def talk(name, count):
    """Ends with a prompt, as a saved request does. Both conversations think the same once."""
    rows = [row(f"{name}{n}", role="user" if n % 2 else "assistant") for n in range(1, count + 1)]
    rows[3] = row("thought", role="assistant", contentType="reasoning")
    return rows


def ids(rows):
    return [message["id"] for message in rows]


PARENT, HELPER = talk("parent", 11), talk("helper", 9)
OWN, THEIRS = block("b1", ids(PARENT[:2])), block("b2", ids(HELPER[:6]))
REFS = bili.ref_map([*PARENT[:9], *HELPER, *PARENT], [])
SAVES = [
    (PARENT[:5], []),
    (PARENT[:9], [OWN]),
    (HELPER, [OWN | {"active": False}, THEIRS]),
    (PARENT, [OWN, THEIRS]),
]


def write_file(folder, number, messages, blocks):
    record = bili.record("s", messages, blocks, saved=T0 + 10_000 * (number + 1))
    issued = set(ids(row for rows, _ in SAVES[: number + 1] for row in rows) + ids(messages))
    record["state"]["messageRefs"]["byRaw"] = {i: ref for i, ref in REFS.items() if i in issued}
    (folder / "s.json").write_text(json.dumps(record))
    return folder / "s.json"


def outcome(ledger):
    findings = [(f.block, f.verdict, f.overlap) for f in ledger.sweep().findings]
    return findings, [entry.text for entry in ledger.session("s").view().entries]


@pytest.mark.parametrize("earlier", [c for n in range(4) for c in combinations(range(3), n)])
def test_neither_verdict_nor_view_depends_on_when_imports_ran(ledger, tmp_path, earlier):
    for number in (*earlier, 3):
        file = write_file(tmp_path, number, *SAVES[number])
        assert ledger.import_paths(file).errors == []
    with Ledger(tmp_path / "once.db") as once:
        once.import_paths(file)

        assert outcome(ledger) == outcome(once)
    assert outcome(ledger)[0] == [("b2", "doubtful", 1)]
    assert ledger.import_paths(file).sessions[0].new_events == 0
    assert "found" not in ledger.session("s").call_tool("search_context", {"query": "helper"})
    assert ledger.sweep("s", blocks=["b2"], fix=True).swept == 1
    assert "b2" not in refs(ledger.session("s").view())


def test_retired_rows_of_another_conversation_prove_nothing(ledger, tmp_path):
    theirs = [message for message in HELPER if message["id"] != "thought"]
    rows = [*PARENT[:9], *theirs, *PARENT[9:]]
    blocks = [OWN, block("b2", ids(theirs[:4]))]

    ledger.import_paths(bili.save(tmp_path / "store", "s", rows, blocks, retired=ids(theirs)))

    assert outcome(ledger)[0] == [("b2", "doubtful", 0)]


def test_a_parent_that_returns_with_nothing_new_is_still_the_parent(ledger, tmp_path):
    theirs = [message for message in HELPER if message["id"] != "thought"]
    rows, blocks = [*PARENT[:9], *theirs], [OWN, block("b2", ids(theirs[:4]))]

    for number, retired in enumerate([PARENT[:9], theirs]):
        store = bili.save(tmp_path / f"{number}", "s", rows, blocks, retired=ids(retired))
        assert ledger.import_paths(store).errors == []

    assert outcome(ledger)[0] == [("b2", "doubtful", 0)]


@pytest.mark.parametrize("kept", [0, 1], ids=["from the start", "after the first prompt"])
def test_a_block_whose_messages_aged_out_stays_native(ledger, tmp_path, kept):
    blocks = [block("b1", ids(PARENT[kept:5]))]
    for number, messages in enumerate([PARENT[:9], PARENT[:kept] + PARENT[6:]]):
        ledger.import_paths(write_file(tmp_path, number, messages, blocks))
    ledger.import_paths(
        bili.save(tmp_path / "db", "db", PARENT, blocks, retired=ids(PARENT[kept:6]))
    )

    assert ledger.sweep().findings == []
