from datetime import UTC, datetime
from pathlib import Path

import pytest

from foldbook import InvalidInput, Ledger, LimitExceeded, UnknownProject, UnknownSession
from tests.support.sql import sql, stored_text
from tests.support.talk import chat, user
from tests.support.transcripts import at, codex, pi, said, write


def ids(infos):
    return [info.id for info in infos]


@pytest.fixture
def worked(tmp_path):
    """Imports a Codex session that worked in a folder, and was last active at that second."""

    def run(ledger, name, folder, second=10, turns=("u1",), **header):
        first = codex("session_meta", id=name, cwd=str(folder), **header)
        rest = [record | {"timestamp": at(second)} for record in said(*turns)]
        report = ledger.import_paths(write(tmp_path / f"{name}.jsonl", [first, *rest]))
        assert not report.errors

    return run


def test_a_session_has_to_pass_every_filter(stored, worked):
    worked(stored, "top", "/code/shop", 10)
    worked(stored, "inner", "/code/shop/api", 20)
    worked(stored, "beside", "/code/shopping", 30)
    stored.session("own", metadata={"user": "ann", "paid": True})
    stored.session("other", metadata={"user": "ann", "paid": 1})
    since = datetime.fromisoformat(at(20))

    assert ids(stored.sessions(project="/code/shop")) == ["inner", "top"]
    assert ids(stored.sessions(project="/code/shop", since=since)) == ["inner"]
    assert ids(stored.sessions(source="codex", limit=2)) == ["beside", "inner"]
    assert ids(stored.sessions(metadata={"user": "ann"})) == ["other", "own"]
    assert ids(stored.sessions(metadata={"user": "ann", "paid": True})) == ["own"]
    assert ids(stored.sessions(metadata={"user": None}, limit=1)) == ["beside"]
    assert stored.sessions(project="/nowhere") == stored.sessions(limit=0) == []


@pytest.mark.parametrize("same_moment", [False, True])
def test_pages_add_up_to_the_list_whether_a_filter_is_rare_or_common(location, clock, same_moment):
    now = (lambda: datetime(2030, 1, 1, tzinfo=UTC)) if same_moment else clock
    with Ledger(location, clock=now) as ledger:
        for n in range(80):
            ledger.session(f"{'aB_é'[n % 4]}{n}", metadata={"most": n % 8 > 0, "all": 1})
        for wanted in ({}, {"most": True}, {"most": False}, {"all": 1, "most": True}):
            expected = [i.id for i in ledger.sessions() if wanted.items() <= i.metadata.items()]
            for cursor in (lambda info: info, lambda info: info.id):
                listed, after = [], None
                while page := ledger.sessions(metadata=wanted, limit=37, after=after):
                    listed, after = listed + ids(page), cursor(page[-1])
                assert listed == expected


def test_a_page_goes_on_from_where_its_last_session_stood(stored):
    for name in "abcde":
        stored.session(name)
    last = stored.sessions(limit=2)[-1]

    stored.session("d").append(chat(1))
    assert ids(stored.sessions(after=last)) == ["c", "b", "a"]

    stored.remove("d", fix=True)
    assert ids(stored.sessions(after=last)) == ["c", "b", "a"]
    with pytest.raises(UnknownSession):
        stored.sessions(after="d")


def test_metadata_is_merged_inherited_and_rebuilt(stored):
    session = stored.session("s", metadata={"user": "ann", "plan": "free", "score": 0.5, "no": ""})
    session.fork("fork")
    stored.session("s", metadata={"plan": None, "user": "bo", "seats": 3})
    version = session.version
    stored.session("s", metadata={"seats": 3, "never": None})

    assert session.version == version
    assert {info.id: info.metadata for info in stored.sessions()} == {
        "s": {"user": "bo", "score": 0.5, "seats": 3, "no": ""},
        "fork": {"user": "ann", "plan": "free", "score": 0.5, "no": ""},
    }
    assert ids(stored.sessions(metadata={"user": "ann"})) == ["fork"]
    assert ids(stored.sessions(metadata={"plan": "free"})) == ["fork"]
    assert stored.verify().ok


@pytest.mark.parametrize(
    "metadata",
    [
        *("user", {1: "a"}, {"": "a"}, {"k" * 65: "a"}, {"a": [1]}, {"a": float("nan")}),
        *({"a": "v" * 513}, {"a": 10**5000}, {f"k{n}": n for n in range(17)}),
    ],
    ids=lambda _: "",
)
def test_bad_metadata_starts_no_session(ledger, metadata):
    with pytest.raises(InvalidInput, match="metadata"):
        ledger.session("s", metadata=metadata)

    assert ledger.sessions() == []


def test_the_limit_on_keys_counts_those_that_it_has(ledger):
    ledger.session("s", metadata={f"k{n}": n for n in range(16)})

    with pytest.raises(LimitExceeded, match="16 keys"):
        ledger.session("s", metadata={"more": 1})
    ledger.session("s", metadata={"more": 1, "k0": None})


@pytest.mark.parametrize(
    "given", [{"limit": -1}, {"after": 3}, {"since": "7d"}, {"source": 1}, {"project": b"/"}]
)
def test_a_bad_filter_is_refused(ledger, given):
    with pytest.raises(InvalidInput):
        ledger.sessions(**given)


def test_compactions_are_what_dropped_lists_less_the_undone(stored):
    session, other = stored.session("s"), stored.session("other")
    other.append(chat(3, "elsewhere"))
    other.fold("m1", "m3", "A long enough summary of what another conversation was about.")
    session.append(chat(8))
    session.fold("m1", "m2", "First.")
    session.fold("m5", "m6", "Second.")
    session.fork("cut", at="m4")
    session.deactivate("b1")
    session.adopt(other, "b1")

    counted = {info.id: info.compactions for info in stored.sessions(limit=9)}

    assert counted == {n: sum(not one.undone for one in stored.find(n).dropped()) for n in counted}
    assert counted == {"s": 1, "cut": 1, "other": 1}


def test_a_page_names_its_damaged_sessions(stored, location):
    for name in "ab":
        stored.session(name).append(chat(2))
    sql(location, "DELETE FROM stored_events WHERE originator_id = 'b' AND originator_version = 2")

    with Ledger(location) as ledger:
        for listed in (ledger.sessions(limit=5), ledger.sessions()):
            assert {info.id: info.damaged for info in listed} == {"a": False, "b": True}


def test_projects_are_counted_by_folder(stored, worked):
    worked(stored, "a", "/code/shop", 10)
    worked(stored, "b", "/code/blog", 20)
    worked(stored, "c", "/code/shop", 30)
    stored.session("none")

    assert [(p.path, p.sessions, p.updated) for p in stored.projects()] == [
        ("/code/shop", 2, datetime.fromisoformat(at(30))),
        ("/code/blog", 1, datetime.fromisoformat(at(20))),
    ]


def test_the_latest_is_of_the_nearest_project(stored, worked, home, monkeypatch):
    shop = home / "shop"
    (shop / "src").mkdir(parents=True)
    (home / "link").symlink_to(shop)
    worked(stored, "old", shop, 10)
    worked(stored, "new", f"{shop}/", 20)
    worked(stored, "helper", shop, 30, parent_thread_id="new")
    worked(stored, "api", shop / "api", 40, parent_thread_id="new")
    worked(stored, "at-home", home, 50)
    worked(stored, "at-root", "/", 50)
    monkeypatch.chdir(shop / "src")

    assert stored.latest().id == stored.latest("~/link/src").id == "new"
    assert stored.latest(shop / "api" / "v1").id == "api"
    assert (stored.latest(home).id, stored.latest("/").id) == ("at-home", "at-root")
    for outside in (home / "blog", "/srv"):
        with pytest.raises(UnknownProject, match=str(outside)):
            stored.latest(outside)


def test_a_fork_is_no_sub_agent(ledger, worked, tmp_path):
    worked(ledger, "main", "/shop", 10)
    header = codex("session_meta", id="branch", cwd="/shop", forked_from_id="main")
    copied, new = said("u1", "u2")
    records = [header, copied | {"timestamp": at(15)}, new | {"timestamp": at(20)}]
    ledger.import_paths(write(tmp_path / "branch.jsonl", records))
    assert ledger.latest("/shop").id == "branch"

    header = {"type": "session", "version": 3, "id": "pi", "cwd": "/shop"}
    turns = [pi("u1", None) | {"timestamp": at(10)}, pi("u2", "u1") | {"timestamp": at(30)}]
    records = [header | {"parentSession": "/sessions/1_main.jsonl"}, *turns]
    ledger.import_paths(write(tmp_path / "pi.jsonl", records))
    assert ledger.latest("/shop").id == "pi"

    ledger.find("main").fork("own").append([user("more")])
    assert ledger.latest("/shop").id == "own"


PRIVATE = ("acmecorp", "ann-lee", "5550199")


@pytest.fixture
def private(stored, worked):
    worked(stored, "s", "/clients/acmecorp/app")
    stored.session("s", metadata={"user": "ann-lee", "phone": 15550199})
    stored.session("bystander").append(chat(2))


def left_in(location):
    """Looks in the unpacked bodies, and in the files' bytes or else in every table."""
    if location.startswith("postgresql://"):
        tables = sql(location, "SELECT tablename FROM pg_tables WHERE schemaname = 'foldbook'")
        stored = repr([sql(location, f"SELECT * FROM {table}") for (table,) in tables])
    else:
        files = Path(location).parent.glob("ledger.db*")
        stored = repr([path.read_bytes() for path in files if path.suffix != ".db-shm"])
    return [text for text in PRIVATE if text in stored + stored_text(location)]


def test_a_redaction_reaches_the_project_and_metadata(stored, location, private, worked):
    assert left_in(location) == list(PRIVATE)

    reports = [stored.redact(text, fix=True) for text in PRIVATE]
    worked(stored, "s", "/clients/acmecorp/app", turns=("u1", "a1"))

    assert [[place.ref for place in report.found] for report in reports] == [
        ["project"],
        ["metadata"],
        ["metadata"],
    ]
    assert not any(report.errors for report in reports)
    (info,) = stored.sessions(project="/clients")
    assert info.project == stored.search("u1")[0].project == "/clients/[redacted]/app"
    assert info.metadata == {"user": "[redacted]", "phone": "1[redacted]"}
    assert stored.sessions(metadata={"user": "ann-lee"}) == []
    assert stored.verify().ok
    stored.close()
    assert left_in(location) == []


def test_removal_leaves_neither_and_an_export_carries_both(stored, location, private, tmp_path):
    stored.export(tmp_path / "out.jsonl", ["s"])
    stored.remove("s", fix=True)

    assert stored.projects() == []
    stored.close()
    assert left_in(location) == []
    with Ledger(tmp_path / "other.db") as other:
        other.import_paths(tmp_path / "out.jsonl")
        (info,) = other.sessions(project="/clients", metadata={"phone": 15550199})
    assert (info.project, info.metadata["user"]) == ("/clients/acmecorp/app", "ann-lee")
