"""Changes that somebody makes by hand: switching blocks, retiring, pinning and undoing."""

from collections.abc import Callable

from foldbook.app.queries import describe, timeline
from foldbook.app.queries.versions import version_for
from foldbook.app.results import BlockInfo, Step
from foldbook.domain import messages, refs
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.events import Decision
from foldbook.domain.positions.runs import Runs
from foldbook.domain.undo import last_deliberate
from foldbook.domain.undo import undo as compensate
from foldbook.formats.dialects import Json
from foldbook.store.unit_of_work import UnitOfWork


def switch(
    work: UnitOfWork, rule: Callable[[SessionAggregate, str], Decision[None]], block: str
) -> BlockInfo:
    block_id = refs.block_id_in(block)
    work.run(rule(work.session, block_id))
    return describe.block_named(work.opened, block_id)


def change(work: UnitOfWork, decision: Decision[Runs]) -> list[str]:
    """Runs a rule that gives the places it has changed, and names their messages."""
    return list(map(refs.name_of, work.session.messages_at(work.run(decision))))


def pop(work: UnitOfWork) -> Json | None:
    last = work.run(messages.pop(work.session))
    return work.opened.content.bodies_of([last])[0].value() if last else None


def undo(work: UnitOfWork, version: int | None) -> list[Step]:
    log, session = work.opened.storage.log, work.session
    if version is None:
        target = last_deliberate(session, log.newest_first(session.id, session.version))
    else:
        target = version_for(work.opened, version)
    events = log.events(session.id, target - 1, session.version)
    work.run(compensate(session, next(events), events))
    work.finish()  # the steps are read here, so that nothing can fail after the commit
    return timeline.steps_since(work.opened, work.first_version - 1)
