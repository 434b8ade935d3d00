"""Rules about the source that the import contracts in pyproject.toml cannot state."""

import ast
import dataclasses
import inspect
import shutil
import subprocess
import sys
import typing
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import foldbook
from foldbook.domain.events import EVENT_TYPES

ROOT = Path(__file__).parents[1]
SLOW_TO_CHECK = (
    *("agents", "eventsourcing", "langchain", "langchain_core", "langgraph", "mcp", "openai"),
    *("psycopg", "pydantic_ai", "rich", "starlette", "typer", "uvicorn"),
)
PURE_LIBRARIES = {
    *("bisect", "collections", "dataclasses", "functools", "hashlib", "itertools", "math"),
    *("base64", "operator", "re", "sys", "types", "typing", "zlib"),
    *("pydantic", "pydantic_core", "zstandard"),
}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("foldbook", include_external_packages=True, cache_dir=None)


def files_where(predicate):
    folders = ("domain", "projections", "foldbook", "cli")
    paths = {path.resolve() for folder in folders for path in (ROOT / folder).rglob("*.py")}
    found = (path for path in paths if any(map(predicate, ast.walk(ast.parse(path.read_text())))))
    return {path.relative_to(ROOT.resolve()).as_posix() for path in found}


def calls(*names):
    def is_such_a_call(node):
        return isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] in names

    return is_such_a_call


def reads(attribute):
    return lambda node: isinstance(node, ast.Attribute) and node.attr == attribute


def test_the_domain_and_the_projections_import_only_pure_libraries(graph):
    modules = (
        m for m in graph.modules if m.startswith(("foldbook.domain", "foldbook.projections"))
    )
    imported = {name for m in modules for name in graph.find_modules_directly_imported_by(m)}

    assert {name for name in imported if not name.startswith("foldbook")} <= PURE_LIBRARIES


def test_no_modules_import_each_other_in_a_circle(graph):
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_only_the_domain_makes_events_and_only_one_file_blocks():
    makers = files_where(calls(*(kind.__name__ for kind in EVENT_TYPES.values())))

    assert {path.split("/")[0] for path in makers} == {"domain"}
    assert files_where(calls("Block")) == {"domain/blocks/build.py"}


def test_only_the_store_reaches_the_database():
    assert {path.split("/")[1] for path in files_where(reads("db"))} == {"store"}


def test_one_file_knows_what_a_ref_capacity_means():
    assert files_where(reads("ref_capacity")) == {"domain/ref_reuse.py"}


def test_all_that_the_api_returns_is_exported():
    members = [m for owner in (foldbook.Ledger, foldbook.Session) for m in vars(owner).items()]
    methods = [m for name, m in members if inspect.isfunction(m) and not name.startswith("_")]
    pending, seen = [typing.get_type_hints(method)["return"] for method in methods], set()
    while pending:
        kind = pending.pop()
        pending += typing.get_args(kind)
        if isinstance(kind, type) and kind.__module__.startswith("foldbook") and kind not in seen:
            seen.add(kind)
            pending += (
                typing.get_type_hints(kind).values() if dataclasses.is_dataclass(kind) else ()
            )

    assert {kind.__name__ for kind in seen} <= set(foldbook.__all__)
    assert all(hasattr(foldbook, name) for name in foldbook.__all__)


def test_mypy_names_every_table_that_a_new_event_or_kind_is_missing_from(tmp_path):
    shutil.copytree(
        ROOT / "foldbook", tmp_path / "foldbook", ignore=shutil.ignore_patterns("*.pyc")
    )
    additions = {
        "domain/events.py": ("\nEvent = (", "\nclass New(BaseEvent): ...\nEvent = (New |"),
        "app/results.py": ("EventKind = Literal[", 'EventKind = Literal["new",'),
    }
    for name, (old, new) in additions.items():
        path = tmp_path / "foldbook" / name
        path.write_text(path.read_text().replace(old, new))
    slow = ",".join(f"{name}.*" for name in SLOW_TO_CHECK)
    (tmp_path / "mypy.ini").write_text(f"[mypy]\n[mypy-{slow}]\nfollow_imports = skip\n")
    command = [sys.executable, "-m", "mypy", "--package", "foldbook"]

    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    lines = [line for line in printed.splitlines() if '"assert_never"' in line]
    assert sorted(Path(line.split(":")[0]).stem for line in lines) == [
        *("chart", "event_kinds", "explain", "fork", "formatting", "sentences", "state"),
        *("undo", "undo"),
    ]


def test_looking_up_a_name_changes_no_other(monkeypatch):
    monkeypatch.setattr(foldbook, "Ledger", "a stand-in")

    assert ("Session" in dir(foldbook), hasattr(foldbook, "__version__")) == (True, False)
    assert foldbook.Ledger == "a stand-in"
