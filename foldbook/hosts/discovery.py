"""Lists the hosts, and finds the files to import."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from foldbook.app.results import ImportReport
from foldbook.hosts import billion_context, claude_code, codex, gemini_cli, opencode, pi
from foldbook.hosts.host import Host
from foldbook.hosts.sources import ImportLog

HOSTS: tuple[Host, ...] = (claude_code.HOST, codex.HOST, gemini_cli.HOST, opencode.HOST, pi.HOST)

_SUFFIXES = (".json", ".jsonl", ".jsonl.zst", ".db")
_SIDE_FILES = (".content-store.json", ".meta.json", "archive.jsonl")


def locations() -> list[Path]:
    """Where every known host keeps its sessions, if it has any."""
    return [*(path for host in HOSTS for path in host.locations()), *billion_context.locations()]


def find_files(
    paths: Sequence[Path], report: ImportReport, is_ledger: Callable[[Path], bool]
) -> dict[Path, bool]:
    """Each file once, and whether it was named rather than found in a folder."""
    found: dict[Path, bool] = {}
    for path in paths:
        notes = ImportLog(report, path)
        if os.path.isdir(path):  # noqa: PTH112  # unlike Path's, this never raises
            found |= {file: False for file in _walk(path, report) if file not in found}
        elif not os.path.isfile(path):  # noqa: PTH113
            pipe = os.path.exists(path)  # noqa: PTH110
            notes.error(
                "it is a pipe, and an import reads twice"
                if pipe
                else "there is no such file or folder"
            )
        elif is_ledger(path):
            notes.error("it is the ledger itself")
        else:
            found[path] = True
    # Codex keeps both forms for a moment while it compresses a rollout.
    return {
        path: named
        for path, named in found.items()
        if not is_ledger(path) and (path.suffix != ".zst" or path.with_suffix("") not in found)
    }


def _is_side_file(path: Path) -> bool:
    return any(host.is_side_file(path) for host in HOSTS)


def _walk(folder: Path, report: ImportReport) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        ImportLog(report, Path(error.filename)).error(f"it cannot be read ({error.strerror})")

    for directory, folders, names in os.walk(folder, onerror=unreadable):
        folders.sort()
        for name in sorted(names):
            path = Path(directory, name)
            temporary = name.startswith((".tmp-", "._")) or ".tmp-enc-" in name
            wanted = name.lower().endswith(_SUFFIXES) and not name.endswith(_SIDE_FILES)
            try:
                if wanted and not temporary and not _is_side_file(path) and path.is_file():
                    yield path
            except OSError as error:  # its folder can be listed, and not entered
                unreadable(error)
    cold = Path(f"{folder.resolve()}-cold")  # where billion-context moves idle sessions
    if os.path.isdir(cold):  # noqa: PTH112
        yield from _walk(cold, report)
