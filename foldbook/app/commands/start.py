"""Starting a session, changing its profile, and forking it."""

from collections.abc import Iterable, Mapping

from foldbook.app.arguments import When, as_list, checked_id, checked_name
from foldbook.domain.errors import DialectMismatch, InvalidInput, Refused
from foldbook.domain.events import SessionDescribed, SessionStarted
from foldbook.domain.fork import Fork
from foldbook.domain.values import Profile
from foldbook.formats import dialects
from foldbook.formats.body import Body
from foldbook.store import log
from foldbook.store.open_session import OpenSession
from foldbook.store.unit_of_work import UnitOfWork


def checked_settings(
    dialect: str | None,
    protected_tools: Iterable[str] | None,
    ref_capacity: int | None,
    parent: str | None,
) -> dict[str, object]:
    settings: dict[str, object] = {}
    if dialect is not None:
        settings["dialect"] = dialects.named(dialect).name
    if protected_tools is not None:
        tools = {checked_name("a tool's name", tool) for tool in as_list(protected_tools)}
        settings["protected_tools"] = tuple(sorted(tools))
    if ref_capacity is not None:
        if type(ref_capacity) is not int or not 1 <= ref_capacity < 10**15:
            raise InvalidInput(f"ref_capacity must be a positive number, not {ref_capacity!r:.40}.")
        settings["ref_capacity"] = ref_capacity
    if parent is not None:
        settings["parent"] = checked_id(parent)
    return settings


def profile_of(opened: OpenSession) -> Profile:
    return opened.session.profile


def is_configured(profile: Profile, title: str | None, settings: Mapping[str, object]) -> bool:
    """Whether the session already has these settings, so that opening it need not write."""
    titled = not title or Body.of(title).digest == profile.title
    return titled and all(getattr(profile, key) == value for key, value in settings.items())


def configure(work: UnitOfWork, **settings: object) -> None:
    """Starts the session with these settings, or records those that differ. None sets nothing."""
    session = work.session
    profile = session.profile
    changes = {k: v for k, v in settings.items() if v is not None and v != getattr(profile, k)}
    if not session.version:
        work.emit(SessionStarted(profile=Profile.model_validate(changes)))
        return
    if "dialect" in changes and profile.dialect:
        found = str(changes["dialect"])
        raise DialectMismatch(session.id, profile.dialect, found, "the dialect asked for")
    if "ref_capacity" in changes:
        raise Refused(f"session {session.id} has begun, so its ref capacity cannot change.")
    if changes:
        work.emit(SessionDescribed(profile=profile.model_copy(update=changes)))


def fork(work: UnitOfWork, parent: OpenSession, at: When | str | None) -> None:
    if work.session.version:
        raise Refused(f"there is already a session {work.session.id}.")
    version = parent.version_for(None if isinstance(at, str) else at)
    fork = Fork(parent.session, version, at if isinstance(at, str) else None)
    for stamped in fork.inherited(log.events(parent.db, parent.session.id, upto=version)):
        work.inherit(stamped)
        work.spill()
    work.run(fork.begin(work.session))
