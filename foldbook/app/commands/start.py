"""Starting a session, changing its settings, and forking it."""

from contextlib import suppress
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from foldbook.app import metadata
from foldbook.app.arguments import When, as_list, checked_id, checked_name
from foldbook.app.context import SessionContext
from foldbook.app.queries.versions import version_for
from foldbook.domain.errors import InvalidInput, Refused, UnknownSession
from foldbook.domain.fork import Fork
from foldbook.domain.settings import configure
from foldbook.domain.values import Profile, Value
from foldbook.formats import dialects
from foldbook.formats.body import Body
from foldbook.store.open_session import OpenSession
from foldbook.store.unit_of_work import UnitOfWork


def _tool_names(tools: object) -> tuple[str, ...]:
    return tuple(sorted({checked_name("a tool's name", tool) for tool in as_list(tools)}))


class Settings(Value):
    """What a caller may set. Each is a field of the Profile, under the same name."""

    model_config = ConfigDict(strict=True)

    dialect: Annotated[str, AfterValidator(lambda name: dialects.named(name).name)] = ""
    title: str = ""
    protected_tools: Annotated[tuple[str, ...], BeforeValidator(_tool_names)] = ()
    ref_capacity: Annotated[int, Field(ge=1, lt=10**15)] = 0
    keep_stale_thinking: bool = False
    parent: Annotated[str, AfterValidator(checked_id)] = ""


def open_or_start(context: SessionContext, changes: metadata.Changes, **given: object) -> Profile:
    """A setting that is None stays as it is. If none changes, nothing is written."""
    settings = _checked({name: value for name, value in given.items() if value is not None})
    title = settings.pop("title", None)
    if title:
        settings["title"] = Body.of(title).digest
    with suppress(UnknownSession):
        profile = context.query(profile_of)
        wanted = settings | {"metadata": metadata.merged(profile.metadata, changes)}
        if all(getattr(profile, name) == value for name, value in wanted.items()):
            return profile

    def act(work: UnitOfWork) -> Profile:
        if title:
            work.keep(Body.of(title))
        for body in filter(None, changes.values()):
            work.keep(body)
        merged = metadata.merged(work.session.profile.metadata, changes)
        work.run(configure(work.session, metadata=merged, **settings))
        return work.session.profile

    return context._replace(may_start=True).command(act)


def profile_of(opened: OpenSession) -> Profile:
    return opened.session.profile


def fork(parent: SessionContext, new_id: str, at: When | str | None) -> SessionContext:
    child = parent._replace(id=checked_id(new_id))
    child._replace(may_start=True).command(partial(_fork, parent, at))
    return child


def _fork(context: SessionContext, at: When | str | None, work: UnitOfWork) -> None:
    parent = context.repository.load(context.id)
    if work.session.version:
        raise Refused(f"there is already a session {work.session.id}.")
    last_ref, when = (at, None) if isinstance(at, str) else (None, at)
    plan = Fork(parent.session, version_for(parent, when), last_ref)
    for stamped in plan.inherited():
        work.inherit(stamped)
        work.spill()
    work.run(plan.begin(work.session))


def _checked(given: dict[str, object]) -> dict[str, object]:
    if not given:  # which spares a short command the building of a schema
        return {}
    try:
        settings = Settings.model_validate(given)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        should = error["msg"].removeprefix("Input ")
        raise InvalidInput(f"{error['loc'][0]} {should}, not {error['input']!r:.40}.") from None
    return {name: getattr(settings, name) for name in given}
