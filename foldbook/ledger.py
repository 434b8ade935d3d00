"""The ledger: where sessions are kept, and what is done across them."""

import io
import os
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime, timedelta
from pathlib import Path
from threading import Event
from typing import IO, TYPE_CHECKING, Any, Self

from foldbook.app.arguments import (
    as_list,
    check_function,
    check_switches,
    checked,
    checked_id,
    checked_name,
    checked_reason,
    to_microseconds,
)
from foldbook.app.commands import start, sweep
from foldbook.app.commands.turn import Turns
from foldbook.app.context import SessionContext
from foldbook.app.hook_results import HookReply
from foldbook.app.maintenance import erase, export, rebuild, redact, remove, verify
from foldbook.app.metadata import Scalar, as_bodies
from foldbook.app.model_tools.reach import Reach
from foldbook.app.progress import Progress, no_progress
from foldbook.app.queries import search, sessions
from foldbook.app.queries.folders import checked_folder
from foldbook.app.results import (
    Hits,
    ImportReport,
    ProjectInfo,
    RebuildReport,
    RedactReport,
    RemoveReport,
    SessionInfo,
    SweepReport,
    VerifyReport,
    WriteBackReport,
)
from foldbook.app.view import View
from foldbook.domain.errors import InvalidInput, UnknownSession
from foldbook.domain.events import IMPORT_ACTOR
from foldbook.formats import dialects, output_file, request_body
from foldbook.formats.files import checked_path
from foldbook.formats.tokens import TokenCounter
from foldbook.recall import Recall
from foldbook.session import Session
from foldbook.store import upgrade
from foldbook.store.repository import Repository

if TYPE_CHECKING:
    from foldbook.hosts.importer import Importer

PathLike = str | os.PathLike[str]


class Ledger:
    """Opens a SQLite file or a `postgresql://` URL. Threads and processes may share one.

    `actor` is recorded with each event. `count_tokens` gets a message and replaces the built-in
    estimate. `progress` is told about long work. With `create=False`, a missing ledger is an error.
    """

    def __init__(
        self,
        location: PathLike,
        *,
        create: bool = True,
        actor: str = "api",
        count_tokens: TokenCounter | None = None,
        clock: Callable[[], datetime] | None = None,
        progress: Progress = no_progress,
    ) -> None:
        if checked_name("an actor", actor).startswith(IMPORT_ACTOR):
            raise InvalidInput(f"an actor that begins with {IMPORT_ACTOR!r} is an import's own.")
        check_switches(create=create)
        check_function("count_tokens", count_tokens, optional=True)
        check_function("clock", clock, optional=True)
        check_function("progress", progress)
        self._storage = upgrade.open_storage(
            location, create=create, fill_projections=lambda new: rebuild.rebuild_all(new, progress)
        )
        self._counter = count_tokens
        self._progress = progress
        now = (lambda: to_microseconds(clock())) if clock else (lambda: time.time_ns() // 1000)
        self._repository = Repository(self._storage, now, actor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Ledger({self.location!r})"

    @property
    def location(self) -> str:
        """The path or URL, without its password."""
        return self._storage.location

    def close(self) -> None:
        self._storage.close()
        self._repository.cache.clear()

    # Sessions

    def session(
        self,
        session_id: str,
        *,
        dialect: str | None = None,
        title: str | None = None,
        protected_tools: Iterable[str] | None = None,
        ref_capacity: int | None = None,
        parent: str | None = None,
        keep_stale_thinking: bool | None = None,
        metadata: Mapping[str, Scalar | None] | None = None,
    ) -> Session:
        """Opens a session, or starts it. Settings that are left out stay as they are.

        `metadata` is merged into what the session has, and a value of None removes its key.
        """
        context = self._context(checked_id(session_id))
        profile = start.open_or_start(
            context,
            as_bodies(metadata),
            dialect=dialect,
            title=title,
            protected_tools=protected_tools,
            ref_capacity=ref_capacity,
            parent=parent,
            keep_stale_thinking=keep_stale_thinking,
        )
        return Session(context, dialects.named(profile.dialect))

    def find(self, name: str) -> Session:
        """Opens an existing session by its id, or by a prefix that only it has."""
        context = self._context(self.resolve(name))
        return Session(context, dialects.named(context.query(start.profile_of).dialect))

    def resolve(self, name: str) -> str:
        """The id that `name` means: itself, or the only one that begins with it."""
        return sessions.resolve(self._storage, checked_id(name))

    def latest(self, folder: PathLike | None = None) -> Session:
        """Opens the most recently active session of a folder's project, or of the current one's."""
        return self.find(sessions.latest(self._storage, folder))

    def sessions(
        self,
        *,
        project: PathLike | None = None,
        source: str | None = None,
        since: datetime | None = None,
        metadata: Mapping[str, Scalar | None] | None = None,
        limit: int | None = None,
        after: SessionInfo | str | None = None,
    ) -> list[SessionInfo]:
        """The sessions that pass every filter, most recently active first.

        `project` is a folder, and takes in those below it. `after` is the last of the page before.
        """
        if all(given is None for given in (project, source, since, metadata, limit, after)):
            return sessions.every_session(self._repository)
        return sessions.page(
            self._repository,
            project=project,
            source=source,
            since=since,
            metadata=as_bodies(metadata),
            limit=limit,
            after=after,
        )

    def projects(self) -> list[ProjectInfo]:
        """Every folder that sessions have worked in, most recently active first."""
        return sessions.projects(self._storage)

    def record(
        self,
        session_id: str,
        request: Any,
        *,
        dialect: str | None = None,
        replace: bool = False,
        append: bool = False,
    ) -> View:
        """Syncs a request body or message list, starting the session only if it is accepted.

        `request` is parsed JSON, a stream or a path.
        """
        check_switches(replace=replace, append=append)
        messages, system, continues = request_body.request_from(request)
        if continues and not append:
            raise InvalidInput(
                "the request continues a response that the provider has stored, so it holds only "
                "the new items. Append it instead."
            )
        context = self._context(checked_id(session_id))._replace(may_start=True)
        turns = Turns(context, dialects.named(dialect))
        if append:
            return turns.append(messages, labels=False, system=system)
        return turns.sync(messages, replace=replace, labels=False, system=system)

    def search(
        self,
        text: str,
        session_id: str | None = None,
        *,
        regex: bool = False,
        words: bool = False,
        project: str | os.PathLike[str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        speaker: str | None = None,
        limit: int | None = None,
    ) -> Hits:
        """Finds text, ignoring case, in any message, summary or system prompt, newest first.

        With `words`, a text has to have all the words in any order, and the best come first.
        `project` is a folder, and takes in those below it.
        """
        scope = search.Scope.of(project, since, until, speaker)
        session_id = self._existing(session_id)
        return search.search(
            self._repository, text, session_id, regex=regex, words=words, limit=limit, scope=scope
        )

    def recall(
        self, folder: PathLike = ".", *, also: Iterable[PathLike] = (), all_projects: bool = False
    ) -> Recall:
        """What an agent that works in a folder may read again: the sessions of that project.

        `also` takes in other folders, and those below them.
        """
        check_switches(all_projects=all_projects)
        others = [also] if isinstance(also, str | os.PathLike) else also
        checked("also", others, Iterable, "a list of folders")
        reach = Reach(
            checked_folder(folder), list(map(checked_folder, others)), everything=all_projects
        )
        return Recall(self._repository, reach, self._importer)

    # Sweeping

    def sweep(
        self,
        session_id: str | None = None,
        *,
        fix: bool = False,
        blocks: Iterable[str] = (),
        reason: str | None = None,
    ) -> SweepReport:
        """Judges blocks of uncertain origin. `fix` excludes the foreign ones, or else `blocks`."""
        check_switches(fix=fix)
        return sweep.sweep(
            self._repository,
            self._existing(session_id),
            as_list(blocks),
            fix=fix,
            reason=checked_reason(reason),
            progress=self._progress,
        )

    def unsweep(
        self, session_id: str, blocks: Iterable[str] = (), *, reason: str | None = None
    ) -> list[str]:
        """Takes back the last sweep, or restores `blocks`. Returns the ids restored."""
        named = as_list(blocks)
        return self._repository.command(
            checked_id(session_id),
            lambda work: sweep.unsweep(work, named),
            reason=checked_reason(reason),
        )

    def write_back(self, path: PathLike, *, fix: bool = False) -> WriteBackReport:
        """Hands this ledger's sweeps and unsweeps to billion-context's `index.db`."""
        from foldbook.hosts.billion_context.write_back import write_back

        check_switches(fix=fix)
        return write_back(self._repository, checked_path(path), fix=fix)

    # Upkeep

    def import_paths(self, *paths: PathLike, restore: bool = True) -> ImportReport:
        """Imports files and folders, or with none every known host's. Sources are only read.

        A removed session comes back if its path is given, unless `restore` is False.
        """
        check_switches(restore=restore)
        return self._importer().run(list(map(checked_path, paths)), restore=restore)

    def watch(
        self, *paths: PathLike, stop: Event | None = None
    ) -> Generator[ImportReport, None, None]:
        """Imports as `import_paths` does, and again whenever that finds news, until `stop`."""
        from foldbook.hosts.watching import watch

        checked("stop", stop, Event | None, "a threading.Event")
        return watch(self._importer(), list(map(checked_path, paths)), stop)

    def hook(self, payload: object) -> HookReply:
        """Answers a hook of Claude Code or Codex. `payload` is the JSON that it sent, parsed."""
        from foldbook.hosts.hook import answer

        return answer(self._repository, self._importer(), payload)

    def export(self, to: PathLike | IO[str], sessions: Iterable[str] = ()) -> VerifyReport:
        """Writes sessions, or all, as JSON Lines that `import_paths` reads back."""
        named = [self._existing(name) or "" for name in dict.fromkeys(as_list(sessions))]
        if not isinstance(to, str | os.PathLike):
            return export.export(self._storage, named, _text_stream(to), self._progress)
        return export.export_to_file(self._storage, named, self._target(to), self._progress)

    def output(self, to: PathLike | IO[str]) -> AbstractContextManager[IO[str]]:
        """Opens a file for a copy of conversations: private, and written whole or not at all."""
        return (
            output_file.replacing(self._target(to))
            if isinstance(to, str | os.PathLike)
            else nullcontext(_text_stream(to))
        )

    def rebuild(
        self, session_id: str | None = None, *, check: bool = False, accept_loss: bool = False
    ) -> RebuildReport:
        """Rebuilds projections from events. `check` only reports drift.

        `accept_loss` puts a session back in service although its last events are gone.
        """
        check_switches(check=check, accept_loss=accept_loss)
        session_id = self._existing(session_id)
        if not check:
            self._storage.imports.forget_all()
        try:
            return rebuild.rebuild(
                self._storage, session_id, self._progress, check=check, accept_loss=accept_loss
            )
        finally:
            self._repository.cache.clear()

    def verify(
        self, session_id: str | None = None, *, heads: Mapping[str, str] | None = None
    ) -> VerifyReport:
        """Checks hash chains, bodies and projections. `heads` has hashes kept elsewhere, by id."""
        checked("heads", heads, Mapping | None, "a dict from ids to hashes")
        return verify.verify(self._storage, self._existing(session_id), heads or {}, self._progress)

    def redact(self, text: str, *, fix: bool = False, reason: str | None = None) -> RedactReport:
        """Finds a secret in all sessions, at all versions. `fix` erases it."""
        check_switches(fix=fix)
        return redact.redact_text(self._repository, text, fix=fix, reason=checked_reason(reason))

    def redact_ref(
        self, session_id: str, ref: str, *, fix: bool = False, reason: str | None = None
    ) -> RedactReport:
        """Erases the whole content of one message or summary, and of its copies in forks."""
        check_switches(fix=fix)
        return erase.erase(
            self._repository, checked_id(session_id), ref, fix=fix, reason=checked_reason(reason)
        )

    def remove(
        self, *session_ids: str, older_than: timedelta | None = None, fix: bool = False
    ) -> RemoveReport:
        """Lists sessions to delete, by id or by time since their last event. `fix` deletes them."""
        if not session_ids and older_than is None:
            raise InvalidInput("name the sessions to remove, or an age.")
        check_switches(fix=fix)
        age = older_than
        if age is not None and checked("an age", age, timedelta, "a timedelta") < timedelta():
            raise InvalidInput("an age cannot be negative.")
        return remove.remove(self._repository, list(map(checked_id, session_ids)), age, fix=fix)

    def _importer(self) -> "Importer":
        from foldbook.hosts.importer import Importer  # most programs never need the hosts

        return Importer(self._repository, self._progress, self._counter)

    def _existing(self, session_id: str | None) -> str | None:
        if session_id is not None and not self._storage.sessions.exists(checked_id(session_id)):
            raise UnknownSession(session_id)
        return session_id

    def _target(self, to: PathLike) -> Path:
        if self._storage.owns(path := checked_path(to)):
            raise InvalidInput(f"{path} is the ledger itself. Choose another file.")
        return path

    def _context(self, session_id: str) -> SessionContext:
        return SessionContext(self._repository, session_id, self._counter)


def _text_stream(stream: IO[str]) -> IO[str]:
    if not hasattr(stream, "write") or isinstance(stream, io.RawIOBase | io.BufferedIOBase):
        raise InvalidInput(f"output goes to a path or a text stream, not to {stream!r:.40}.")
    return stream
