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
        yield SessionStarted(profile=_ready(Profile.model_validate(changes), was=profile))
        return
    changed = _ready(profile.model_copy(update=changes), was=profile)
    if profile.dialect and changed.dialect != profile.dialect:
        found = str(changed.dialect)
        raise DialectMismatch(session.id, profile.dialect, found, "the dialect asked for")
    ref_reuse.refuse_another_capacity(session, changed)
    if changes:
        yield SessionDescribed(profile=changed)


def _ready(profile: Profile, was: Profile) -> Profile:
    """A session that only now turns out to be for Anthropic has had no thinking to check."""
    if profile.is_for_anthropic and not was.is_for_anthropic and not profile.source:
        return profile.model_copy(update={"thinking_was_checked": True})
    return profile
