"""The filters of a search: which sessions, which times and whose words."""

import os
from dataclasses import dataclass
from datetime import datetime
from math import inf
from pathlib import PurePath

from foldbook.app.arguments import check_speaker, checked, checked_name, to_microseconds
from foldbook.domain.errors import InvalidInput

_MAX_PATH = 4096

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Scope:
    project: str | None = None
    since: float = -inf
    until: float = inf
    speaker: str | None = None

    @classmethod
    def of(
        cls,
        project: Folder | None,
        since: datetime | None,
        until: datetime | None,
        speaker: str | None,
    ) -> "Scope":
        check_speaker(speaker)
        if project is not None:
            checked("a project", project, str | os.PathLike, "a folder")
            project = checked_name("a project", os.fspath(project), _MAX_PATH)
        scope = cls(
            project,
            -inf if since is None else to_microseconds(since),
            inf if until is None else to_microseconds(until),
            speaker,
        )
        if scope.since > scope.until:
            raise InvalidInput(f"the search would end at {until}, before it starts at {since}.")
        return scope

    def projects_among(self, projects: set[str | None]) -> set[str | None]:
        """Those that are the project as it was given, or its folder, or a folder inside that."""
        if self.project is None:
            return projects
        given = os.path.expanduser(self.project)  # noqa: PTH111 (Path refuses an unknown ~name)
        # A source may have recorded the folder by way of a link, or not.
        folders = {self.project, os.path.abspath(given), os.path.realpath(given)}  # noqa: PTH100
        return {p for p in projects if p and any(map(PurePath(p).is_relative_to, folders))}

    def overlaps(self, earliest: int, latest: int) -> bool:
        return self.since <= latest and earliest <= self.until

    def has_speaker(self, speaker: str) -> bool:
        return self.speaker in (None, speaker)
