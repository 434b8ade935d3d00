"""The files that some entries read or edit, each under one name."""

from collections.abc import Iterable

from foldbook.app.entries import Part
from foldbook.formats import file_use
from foldbook.formats.file_use import FileUse


class FileNames:
    """A file is named from the project's folder, or in full if it is outside that.

    In a session with no project, it is named as it was first spelled.
    """

    def __init__(self, project: str | None) -> None:
        self._project = project
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()

    def used_by(self, part: Part) -> dict[str, bool]:
        """Each file's name, and whether the part edits it."""
        uses = []
        if part.kind == "call":
            uses = file_use.used_by_call(part.tool or "", part.text)
        elif part.kind == "text" and part.injected:
            uses = file_use.used_by_host(part.text)
        return _merged((self._name(use), use.is_edit) for use in uses)

    def used_in(self, parts: list[Part]) -> dict[str, bool]:
        """The same for many parts, leaving out the calls that failed."""
        failed = {part.call_id for part in parts if part.failed}
        succeeded = (part for part in parts if part.call_id not in failed)
        return _merged(pair for part in succeeded for pair in self.used_by(part).items())

    def _name(self, use: FileUse) -> str:
        identity = use.identity(self._project)
        if self._project:
            folder = FileUse("", "", False).identity(self._project)
            return identity.removeprefix(f"{folder.rstrip('/')}/")
        if identity not in self._names:
            is_clear = (
                use.path not in self._taken and use._replace(folder="").identity(None) == identity
            )
            self._names[identity] = use.path if is_clear else identity
            self._taken.add(self._names[identity])
        return self._names[identity]


def _merged(uses: Iterable[tuple[str, bool]]) -> dict[str, bool]:
    merged: dict[str, bool] = {}
    for name, is_edit in uses:
        merged[name] = merged.get(name, False) or is_edit
    return merged
