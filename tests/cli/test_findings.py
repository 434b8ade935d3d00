"""What `dropped` and `sessions` say when the plain answer would mislead."""

from foldbook import Ledger
from tests.support.talk import chat
from tests.support.transcripts import claude, write


def test_dropped_tells_of_a_cut_history_and_of_an_undone_fold(run):
    history = chat(8)
    with Ledger("ledger.db") as ledger:
        session = ledger.session("s")
        session.sync(history)
        session.sync(history[2:])
        without = run("dropped s")
        session.fold("m3", "m4", "Summary.")
        session.undo()

    cut = "The agent has cut 2 messages from the start of its history."
    assert without.out == f"The session has had no compaction.\n{cut}\n"
    assert without.err == (
        "Hint: `foldbook replay s --kind retire,replace` lists what was cut or cleared.\n"
    )
    assert run("dropped s").out.splitlines()[1:] == [
        "It has since been undone, which gave them back.",
        "",
        cut,
    ]


def test_a_filter_that_matches_nothing_hints_at_what_exists(run, tmp_path):
    write(tmp_path / "s.jsonl", [claude("u", None, "user", cwd="/src/shop/1")])
    run("import s.jsonl")

    assert run("sessions").out.splitlines()[1].split()[1] == "shop/1"
    assert run("sessions --source claude").err == "Hint: the ledger's sources are claude-code.\n"
    assert run("sessions --project shop/1").err == (
        "Hint: --project takes a folder, such as /src/shop/1.\n"
    )
