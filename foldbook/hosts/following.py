"""Which files a session follows: those that had its latest state when they were last read.

Whatever such a file holds now is a later state, even if it has been edited or cut short. Any other
file is a copy, which counts only if it has something newer.
"""

import json
from typing import NamedTuple

from foldbook import hosts
from foldbook.domain.ids import Digest
from foldbook.store.unit_of_work import UnitOfWork

_MOST_FILES = 16


class Standing(NamedTuple):
    """Of one file, as an import of it begins."""

    is_followed: bool = False
    was_all_recorded: bool = False  # so a message that the ledger lacks has been added since
    is_overruled: bool = False  # another file has changed what this one may still have


class Following(NamedTuple):
    # For each file, the PARSER_VERSION with which all its messages were recorded, or else 0
    files: dict[Digest, int]
    was_rewritten: bool = False  # the last change came with no later time
    # If saved output was missing: a digest of what there was. The bookmark ends when that changes.
    saved_output: Digest | None = None

    @classmethod
    def of(cls, work: UnitOfWork) -> "Following":
        """What cannot be read counts as nothing, so every file is then taken for a copy."""
        session = work.session
        data = work.opened.storage.imports.following(session.id) if session.version else None
        try:
            files, *rest = json.loads(data or b"[{}]")
            return cls(dict(files), *rest)
        except (ValueError, TypeError):
            return cls({})

    def encode(self) -> bytes:
        return json.dumps(self).encode()

    def standing_of(self, file: Digest) -> Standing:
        if file in self.files:
            return Standing(True, self.files[file] == hosts.PARSER_VERSION)
        return Standing(is_overruled=self.was_rewritten)

    def joined_by(self, file: Digest, *, is_all_recorded: bool) -> "Following":
        files = self.files | {file: hosts.PARSER_VERSION if is_all_recorded else 0}
        return self._replace(files=dict(list(files.items())[-_MOST_FILES:]))
