"""The filters of a search: which sessions, which times and whose words."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from math import inf

from foldbook.app.arguments import check_speaker, to_microseconds
from foldbook.app.queries.folders import Folder, checked_folder
from foldbook.domain.errors import InvalidInput


@dataclass(frozen=True)
class Scope:
    project: str | None = None
    since: float = -inf
    until: float = inf
    speaker: str | None = None
    sessions: Collection[str] | None = None

    @classmethod
    def of(
        cls,
        project: Folder | None,
        since: datetime | None,
        until: datetime | None,
        speaker: str | None,
    ) -> "Scope":
        check_speaker(speaker)
        scope = cls(
            None if project is None else checked_folder(project),
            -inf if since is None else to_microseconds(since),
            inf if until is None else to_microseconds(until),
            speaker,
        )
        if scope.since > scope.until:
            raise InvalidInput(f"the search would end at {until}, before it starts at {since}.")
        return scope

    def overlaps(self, earliest: int, latest: int) -> bool:
        return self.since <= latest and earliest <= self.until

    def has_session(self, session_id: str) -> bool:
        return self.sessions is None or session_id in self.sessions

    def has_speaker(self, speaker: str) -> bool:
        return self.speaker in (None, speaker)
