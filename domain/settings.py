"""Starting a session, and changing its settings."""

from foldbook.domain import ref_reuse
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.errors import DialectMismatch
from foldbook.domain.events import Decision, SessionDescribed, SessionStarted
from foldbook.domain.values import Profile


def configure(session: SessionAggregate, **settings: object) -> Decision[None]:
    """Starts the session with these settings, or records those that differ. None sets nothing."""
    profile = session.profile
    changes = {k: v for k, v in settings.items() if v is not None and v != getattr(profile, k)}
    if not session.version:
        yield SessionStarted(profile=Profile.model_validate(changes))
        return
    changed = profile.model_copy(update=changes)
    if profile.dialect and changed.dialect != profile.dialect:
        found = str(changed.dialect)
        raise DialectMismatch(session.id, profile.dialect, found, "the dialect asked for")
    ref_reuse.refuse_another_capacity(session, changed)
    if changes:
        yield SessionDescribed(profile=changed)
