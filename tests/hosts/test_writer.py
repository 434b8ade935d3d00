"""The writer, with a made-up host whose records are the calls to make on its story."""

import io
import json
from datetime import UTC, datetime

import pytest

from foldbook import Ledger, hosts
from foldbook.domain.values import Usage
from foldbook.hosts import discovery
from foldbook.hosts.host import Host, Transcript
from tests.support.shapes import result, text, use
from tests.support.sql import stored_text
from tests.support.talk import assistant, m, refs, user


def transcripts(file):
    def tell(story):
        for line, record in file.records():
            story.at(record["second"] * 10**6, line)
            arguments = record["arguments"]
            if record["step"] == "count":
                arguments = [Usage(*arguments)]
            getattr(story, record["step"])(*arguments, **record["options"])

    yield Transcript("s", tell)


@pytest.fixture
def tell(ledger, tmp_path, monkeypatch):
    host = Host("toy", "anthropic", transcripts, owns_record=lambda record: "step" in record)
    monkeypatch.setattr(discovery, "HOSTS", (host,))

    def tell(*steps, into=ledger, file="toy.jsonl"):
        lines = [json.dumps({"second": n} | step) + "\n" for n, step in enumerate(steps, 1)]
        (tmp_path / file).write_text("".join(lines))
        report = into.import_paths(tmp_path / file)
        assert report.errors + report.skipped == []
        return report.sessions[0]

    return tell


def step(name, *arguments, second=None, **options):
    return {"step": name, "arguments": arguments, "options": options} | (
        {"second": second} if second else {}
    )


def turn(n, tokens=100):
    return [
        step("say", user(f"ask {n}"), f"u{n}", is_prompt=True),
        step("send", f"r{n}", "big-1"),
        step("count", tokens, 40, 7, None),
        step("say", assistant(f"answer {n}"), f"a{n}"),
    ]


def texts(session):
    sent = (session.request(listed.n) for listed in session.requests())
    return [[entry.text for entry in request.entries] for request in sent]


def test_a_request_is_the_view_with_what_the_host_changed_while_sending(ledger, tell):
    tell(
        step("describe", project="/work"),
        step("instruct", system="Be brief.", tools=[{"name": "read"}]),
        *turn(1),
        step("send_as", 2, [assistant("shortened")]),
        step("say", user("a reminder"), injected=True),
        step("send", "r2", "big-2", behind=[user("just this once")]),
        step("compact", user("So far."), [3], sent_as=[user("In short: So far.")]),
        step("send", "r3", None),
    )
    session = ledger.find("s")

    assert texts(session) == [
        ["ask 1"],
        ["ask 1", "shortened", "a reminder", "just this once"],
        ["In short: So far.", "a reminder"],
    ]
    first, second = session.request(1), session.request(2)
    assert (first.model, first.input_tokens, first.cached_tokens) == ("big-1", 100, 40)
    assert (first.system, first.tools, first.exact) == ("Be brief.", [{"name": "read"}], False)
    assert session.view(at=first.version).messages == first.messages
    assert refs(second) == [*m(1, 2, 3), ""]
    assert [entry.parts[0].injected for entry in second.entries] == [False, False, True, True]
    (info,) = ledger.sessions()
    assert (info.project, info.model, info.title) == ("/work", "big-2", "ask 1")
    assert ledger.rebuild().drift == ledger.verify().errors == []


def test_a_result_names_the_tool_of_its_call(ledger, tell):
    failure = user([result("c1", "no such file", is_error=True), text("<note>")])
    tell(step("say", assistant([use("c1")])), step("say", failure, injected=[1]))
    session = ledger.find("s")

    parts = session.message("m2").parts

    assert parts == session.view().entries[1].parts
    assert [(p.kind, p.call_id, p.tool, p.failed, p.injected) for p in parts] == [
        ("result", "c1", "read", True, False),
        ("text", None, None, False, True),
    ]


def test_a_file_that_grows_ends_with_the_requests_of_one_import(ledger, tell, tmp_path):
    steps = [*turn(1), step("rewrite", 1, user("edited")), *turn(2), step("drop", [3, 4]), *turn(3)]
    for length in range(1, len(steps) + 1):
        tell(*steps[:length])
    with Ledger(tmp_path / "once.db") as once:
        tell(*steps, into=once)

        assert texts(ledger.find("s")) == texts(once.find("s"))
    assert texts(ledger.find("s"))[-1] == ["edited", "answer 1", "ask 3"]
    assert [request.output_tokens for request in ledger.find("s").requests()] == [7, 7, 7]
    assert tell(*steps).new_events == 0


def test_a_request_costs_no_space_for_what_the_one_before_had(ledger, tell):
    tell(*(one for n in range(200) for one in turn(n)))
    ledger.export(export := io.StringIO())

    sizes = [len(line) for line in export.getvalue().splitlines() if "request.sent" in line]

    assert (len(sizes), max(sizes) - min(sizes) < 40) == (200, True)


def test_what_an_earlier_import_left_out_joins_the_requests_and_doubles_nothing(
    ledger, tell, monkeypatch
):
    first, second = step("say", user("ask"), "u", second=1), step("say", user("on"), "v", second=3)
    tell(first, second)
    view = ledger.find("s").view()
    fuller = [
        first,
        step("say", user("a hook"), "h", injected=True),
        step("send", "r", "big"),
        second,
    ]

    monkeypatch.setattr(hosts, "PARSER_VERSION", hosts.PARSER_VERSION + 1)

    tell(*fuller)

    assert ledger.find("s").view().entries == view.entries
    assert texts(ledger.find("s")) == [["ask", "a hook"]]
    assert tell(*fuller).new_events == 0


@pytest.mark.parametrize("order", [1, -1], ids=["older first", "later first"])
def test_the_later_of_two_copies_that_differ_wins(ledger, tell, order):
    older = [step("say", user("ask")), step("say", assistant("short")), step("say", user("on"))]
    later = [older[0], step("say", assistant("full")), older[2], step("say", assistant("done"))]

    for copy in [older, later][::order]:
        tell(*copy, file=f"{len(copy)}.jsonl")

    assert [entry.text for entry in ledger.find("s").view().entries] == [
        "ask",
        "full",
        "on",
        "done",
    ]


def test_the_context_is_the_last_count_plus_the_change_since(ledger, tell):
    tell(*turn(1, tokens=5000))

    view = ledger.find("s").view()

    assert (
        view.context_tokens == 5000 + view.entries[-1].tokens == ledger.sessions()[0].context_tokens
    )


def test_an_import_counts_with_the_ledgers_own_counter(tell, tmp_path):
    with Ledger(tmp_path / "counted.db", count_tokens=lambda message: 1000) as ledger:
        tell(*turn(1), step("compact", user("So far."), [2]), into=ledger)

        assert ledger.find("s").view().tokens == 2000


@pytest.mark.parametrize("way", ["by its text", "by its ref"])
def test_a_redaction_reaches_what_only_requests_have(ledger, tell, way):
    words = "my password is hunter2"
    tell(
        step("say", user(words)),
        step("instruct", system=f"Remember: {words}."),
        step("send_as", 1, [user("cut: hunter2")]),
        step("send", "r1", "big"),
        step("send_listed", "r2", "big", [user([text("<note>"), text(words)])], exact=True),
    )

    if way == "by its text":
        ledger.redact("hunter2", fix=True)
    else:
        ledger.redact_ref("s", "m1", fix=True)

    assert "hunter2" not in stored_text(ledger.location) + str(texts(ledger.find("s")))
    assert ledger.verify().errors == []


def test_a_later_request_does_not_bring_back_what_was_erased(ledger, tell):
    words = "my password is hunter2"
    said = step("say", user(f"<note>\n{words}\n</note>"), "u")
    tell(said)
    ledger.redact_ref("s", "m1", fix=True)

    tell(
        said,
        step("send_as", 1, [user("cut: hunter2")]),
        step("send", "r1", "big"),
        step("send_listed", "r2", "big", [user(f"Note: {words}. Go on.")], exact=True),
    )

    assert texts(ledger.find("s")) == [["[redacted]"], ["Note: [redacted]. Go on."]]
    assert "hunter2" not in stored_text(ledger.location)


@pytest.mark.parametrize("is_whole", [True, False], ids=["a fuller file", "an older file"])
def test_typed_words_in_the_ledgers_past_are_found(ledger, tell, is_whole):
    later = step("say", user("go on"), "v", second=9, is_prompt=True)
    tell(later, file="other.jsonl")
    steps = [step("say", user("use green ink"), "u", is_prompt=True), *[later] * is_whole]

    tell(*steps)

    assert [hit.status for hit in ledger.search("green ink")] == ["live" if is_whole else "retired"]
    assert ledger.find("s").view().entries[-1].text == "go on"
    assert tell(*steps).new_events == 0


def test_a_compaction_that_is_now_read_otherwise_doubles_no_later_message(ledger, tell):
    def story(kept, *more):
        said = [step("say", user(f"ask {n}"), f"u{n}", second=n) for n in (1, 2, 5)]
        return [*said[:2], step("compact", user("So far."), kept), *more, said[2]]

    tell(*story([]))

    tell(*story([2], step("say", user("a hook"), "h", injected=True)))

    shown = [entry.text for entry in ledger.find("s").view().entries]
    assert (shown, len(ledger.search("ask 5"))) == (["So far.", "ask 2", "a hook", "ask 5"], 1)


def test_messages_that_arrive_together_share_a_version(ledger, tell):
    tell(
        step("say", user("ask"), "u1", is_prompt=True, second=1),
        step("send", "r1", "big-1", second=1),
        *(step("say", assistant(f"at {n}"), f"a{n}", second=n) for n in (2, 3, 4, 5)),
        step("say", user("and"), "u2", is_prompt=True, second=5),
        step("say", assistant("so"), "a6", second=6),
        step("send", "r2", "big-1", second=6),
        step("say", assistant("done"), "a7", second=6),
    )

    session = ledger.session("s")
    lengths = (len(session.view(at=n).messages) for n in range(1, session.view().version + 1))
    assert sorted(set(lengths)) == [0, 1, 4, 5, 6, 7, 8]
    assert [len(session.view(at=r.version).messages) for r in session.requests()] == [1, 7]
    assert len(session.view(at=datetime.fromtimestamp(3, UTC)).messages) == 1


def test_a_message_can_grow_within_its_burst(ledger, tell):
    tell(*(step("say", assistant(words), "a", second=1) for words in ("he", "hello")))

    assert [(e.ref, e.text) for e in ledger.session("s").view().entries] == [("m00001", "hello")]


def test_an_edited_message_stays_behind_one_that_was_put_in_earlier(ledger, tell):
    for words in ("old", "new"):
        steps = [step("say", user("ask")), step("say", assistant(words))]
        steps += [step("say", user("ahead"), before=1), step("say", user("on"))]
        tell(*steps)

    assert [e.text for e in ledger.find("s").view().entries] == ["ahead", "ask", "new", "on"]
