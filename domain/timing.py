"""When things happened in a session, where any one event's clock may have been wrong."""

from collections.abc import Iterable
from dataclasses import dataclass

from foldbook.domain.events import BodiesRedacted, ContentErased, Stamped, ThinkingChecked


@dataclass(slots=True)
class Timing:
    """What a session remembers of its events' times, in microseconds since the epoch."""

    last: int | None = None
    in_order: bool = True  # no event is stamped earlier than the one before it
    last_imported: int = 0
    last_changed_here: int = 0

    @property
    def last_active(self) -> int:
        """An import of old turns does not make a session that was changed today look idle."""
        return max(self.last_imported, self.last_changed_here)

    def note(self, stamped: Stamped) -> None:
        if self.last is not None and stamped.at < self.last:
            self.in_order = False
        self.last = stamped.at
        if not is_activity(stamped):
            return
        if stamped.is_imported:
            self.last_imported = stamped.at
        else:
            self.last_changed_here = stamped.at


def is_activity(stamped: Stamped) -> bool:
    """Erasing a secret, and what follows from it, is no sign that a session is in use."""
    return not isinstance(stamped.event, (BodiesRedacted, ContentErased, ThinkingChecked))


def version_at(times: Iterable[int], moment: int) -> int:
    """The version that `moment` means, given each event's time in order, or 0 if it is too early.

    The log is cut where the fewest events fall on the wrong side. With the times 1, 2, 99, 3, 4,
    the moment 3 is version 4: the one stamp of 99 does not hide all that came after it.
    """
    best_version = best_score = score = 0
    for version, time in enumerate(times, 1):
        score += 1 if time <= moment else -1
        if score >= best_score:
            best_version, best_score = version, score
    return best_version
