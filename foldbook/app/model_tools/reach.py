"""Which sessions an agent may recall from."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import PurePath

from foldbook.app.queries import folders
from foldbook.projections import catalogue
from foldbook.projections.catalogue import Listing
from foldbook.store.storage import Storage


class Reach:
    """The project that a folder is part of, and all that lies in the `others`."""

    def __init__(self, folder: str, others: Sequence[str], *, everything: bool) -> None:
        self._project = _project_of(_real(folder))
        self._others = list(map(_real, others))
        self._everything = everything
        self.has_folder = cache(self._has_folder)

    def sessions(self, storage: Storage) -> list[Listing]:
        """Most recently active first."""
        with storage.reading():
            listings = list(filter(catalogue.is_readable, storage.sessions.listings()))
            paths = folders.paths_of(storage, {row.project for row in listings if row.project})
        found = [row for row in listings if self.has_folder(paths.get(row.project or ""))]
        return sorted(found, key=lambda row: (-row.updated, row.session))

    def _has_folder(self, folder: str | None) -> bool:
        if self._everything:
            return True
        # A folder of another system, such as C:\work, would seem to lie in the current one.
        if not folder or "\0" in folder or not PurePath(folder).is_absolute():
            return False
        try:
            real = _real(folder)
        except ValueError:  # no file system has such a name
            return False
        return any(map(real.is_relative_to, self._others)) or _project_of(real) == self._project


def _project_of(folder: PurePath) -> PurePath:
    """The Git repository that a folder is in, or else just that folder.

    So a folder that holds many projects, such as `~/code`, is part of none of them. The home folder
    and those above it hold all of them, even if a repository keeps the settings there.
    """
    home = _real("~")
    for candidate in (folder, *folder.parents):
        if home.is_relative_to(candidate):
            break
        if os.path.exists(candidate / ".git"):  # noqa: PTH110  # unlike Path's, this never raises
            return candidate
    return folder


def _real(folder: str) -> PurePath:
    return PurePath(os.path.realpath(folders.absolute(folder)))
