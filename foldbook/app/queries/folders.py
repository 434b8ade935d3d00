"""Which of the ledger's projects a folder means. A project is a session's working folder."""

import os
from collections.abc import Iterable
from pathlib import PurePath

from foldbook.app.arguments import checked, checked_name
from foldbook.domain.errors import LedgerError
from foldbook.domain.ids import Digest
from foldbook.store.storage import Storage

_MAX_PATH = 4096

Folder = str | os.PathLike[str]


class UnknownProject(LedgerError):
    def __init__(self, folder: str) -> None:
        super().__init__(f"no session has worked in {folder}, or in a project that it is part of.")
        self.folder = folder


def checked_folder(folder: Folder) -> str:
    checked("a project", folder, str | os.PathLike, "a folder")
    return checked_name("a project", os.fspath(folder), _MAX_PATH)


def paths_of(storage: Storage, projects: Iterable[Digest]) -> dict[Digest, str]:
    return {body.digest: str(body.value()) for body in storage.bodies.read(list(projects))}


def projects_within(storage: Storage, folder: str) -> set[Digest]:
    """Those that are the folder, or a folder inside it."""
    spellings = {folder, *_spellings(folder)}
    paths = paths_of(storage, storage.sessions.projects())
    return {d for d, path in paths.items() if any(map(PurePath(path).is_relative_to, spellings))}


def projects_around(storage: Storage, folder: str) -> list[set[Digest]]:
    """Those that are the folder, and then those of each folder that encloses it, nearest first.

    All of a person's work lies in the home folder, so that and what is above it enclose nothing.
    """
    homes = list(map(PurePath, _spellings("~")))
    too_wide = {wide for home in homes for wide in (home, *home.parents)}
    steps = {PurePath(folder): 0}
    for start in map(PurePath, _spellings(folder)):
        steps[start] = 0
        for step, parent in enumerate(start.parents, 1):
            if parent not in too_wide and parent != parent.parent:
                steps.setdefault(parent, step)
    found: dict[int, set[Digest]] = {}
    for digest, path in paths_of(storage, storage.sessions.projects()).items():
        if PurePath(path) in steps:
            found.setdefault(steps[PurePath(path)], set()).add(digest)
    return [found[step] for step in sorted(found)]


def absolute(folder: str) -> str:
    try:
        # Path refuses an unknown ~name.
        return os.path.abspath(os.path.expanduser(folder))  # noqa: PTH100, PTH111
    except OSError:  # the current folder has been deleted
        return folder


def _spellings(folder: str) -> list[str]:
    """A source may have recorded the folder by way of a link, or not."""
    try:
        return [absolute(folder), os.path.realpath(os.path.expanduser(folder))]  # noqa: PTH111
    except OSError:
        return [absolute(folder)]
