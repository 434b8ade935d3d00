"""What a story has said of its session: the title, the project and the other settings."""

from foldbook.domain.ids import Digest
from foldbook.domain.settings import configure
from foldbook.formats.message import name
from foldbook.hosts.host import Host
from foldbook.store.unit_of_work import UnitOfWork


class SessionSettings:
    def __init__(self, work: UnitOfWork, host: Host) -> None:
        self.title: str | None = None
        self.system: str | None = None
        self.lacks_its_start = False
        self.has_found_its_start = False  # which the last import lacked
        self._work = work
        self._project: str | None = None
        self._profile: dict[str, object] = {"source": host.name, "dialect": host.dialect}

    def update(self, settings: dict[str, object]) -> None:
        settings = dict(settings)
        if title := settings.pop("title", None):
            self.title = str(title)
        if project := settings.pop("project", None):
            self._project = name(str(project))
        if settings.pop("lacks_its_start", False):
            self.lacks_its_start = True
        self._profile |= {k: name(v) if isinstance(v, str) else v for k, v in settings.items()}
        if settings.get("complete") and not self._work.session.profile.complete:
            self.has_found_its_start = not self.was_saved_earlier()

    def write(self, **bodies: Digest | None) -> None:
        project = self._work.keep_text(self._project)
        self._work.run(configure(self._work.session, project=project, **bodies, **self._profile))

    def was_saved_earlier(self) -> bool | None:
        """Whether the source is older than the ledger's copy. None if there is no telling."""
        saved, known = self._profile.get("source_saved"), self._work.session.profile.source_saved
        return saved < known if isinstance(saved, int) and known and saved != known else None
