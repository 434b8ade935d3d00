"""Commands that add events to one session."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from foldbook import BlockInfo, Session, View
from foldbook.cli.app import Group
from foldbook.cli.commands.resume import reaching_the_agent
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import BlockId, Reason, Refs, SessionName, text_from_stdin, when
from foldbook.cli.output import views
from foldbook.cli.output.formatting import listed, plural, story, table
from foldbook.cli.output.terminal import Output, warn

group = Group("Change a session")

NewOrOldSession = Annotated[
    str, typer.Argument(metavar="SESSION", help="The whole id. A new one starts a session.")
]
RequestFile = Annotated[
    str,
    typer.Argument(
        metavar="FILE", help="A request body, or a list of messages. `-` is standard input."
    ),
]
DialectName = Annotated[
    str | None,
    typer.Option(help="openai-chat, anthropic or openai-responses. Default: recognised."),
]


@group.command
def record(
    run: Invocation,
    session: NewOrOldSession,
    file: RequestFile = "-",
    dialect: DialectName = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Accept an unrelated history.")
    ] = False,
) -> Output:
    """Sync a whole history: record what is new, and retire what is gone.

    Example: `foldbook record fix-login request.json`
    """
    return _turn(
        run.ledger(create=True).record(session, _request(file), dialect=dialect, replace=replace)
    )


@group.command
def append(
    run: Invocation, session: NewOrOldSession, file: RequestFile = "-", dialect: DialectName = None
) -> Output:
    """Add messages to the end of a session."""
    return _turn(
        run.ledger(create=True).record(session, _request(file), dialect=dialect, append=True)
    )


@group.command
def fold(
    run: Invocation,
    session: SessionName,
    start: Annotated[str, typer.Argument(metavar="START", help="The first ref or block.")],
    end: Annotated[str, typer.Argument(metavar="END", help="The last ref or block.")],
    summary: Annotated[str, typer.Option(help="The summary. `-` reads standard input.")],
    topic: Annotated[str | None, typer.Option(help="A few words that name it.")] = None,
    version: Annotated[
        int | None, typer.Option(help="Refuse if the range has changed since this version.")
    ] = None,
    reason: Reason = None,
) -> Output:
    """Put a summary in place of a range of the view.

    Example: `foldbook fold fix-login m2 m40 --summary "Found the bug in auth.py."`
    """
    text = text_from_stdin("summary") if summary == "-" else summary
    found = run.session(session)
    block = found.fold(start, end, text, topic=topic, version=version, reason=reason)
    lines = [
        f"Folded {listed(block.covered)} into {block.id} (tier {block.tier}): "
        f"{-block.tokens_saved:+,} tokens."
    ]
    if block.widened:
        lines.append(f"It took in {listed(block.widened)}, to keep an exchange whole.")
    if block.left_out:
        lines.append(f"It left out {listed(block.left_out)}: protected, or waiting for a result.")
    return Output(block, lines, hint=reaching_the_agent(run, found), committed=True)


@group.command
def foldable(
    run: Invocation,
    session: SessionName,
    spare: Annotated[int, typer.Option(min=0, help="Leave this many recent entries out.")] = 6,
) -> Output:
    """List the ranges that are worth folding."""
    ranges = run.session(session).foldable(spare=spare)
    rows = [(r.start, r.end, r.entries, r.tokens) for r in ranges]
    lines = table(("START", "END", ">ENTRIES", ">TOKENS"), rows)
    return Output(ranges, lines if rows else ["Nothing is worth folding yet."])


@group.command
def deactivate(
    run: Invocation, session: SessionName, block: BlockId, reason: Reason = None
) -> Output:
    """Stop showing a block. What it stood for returns to the view."""
    found = run.session(session)
    return _switched(run, found, found.deactivate(block, reason=reason))


@group.command
def reactivate(
    run: Invocation, session: SessionName, block: BlockId, reason: Reason = None
) -> Output:
    """Show an inactive block again."""
    found = run.session(session)
    return _switched(run, found, found.reactivate(block, reason=reason))


@group.command
def adopt(
    run: Invocation,
    session: SessionName,
    origin: Annotated[str, typer.Argument(metavar="ORIGIN", help="The session that wrote it.")],
    block: BlockId,
    reason: Reason = None,
) -> Output:
    """Show another session's summary in this one. A sweep finds it foreign."""
    found = run.session(session)
    return _switched(run, found, found.adopt(run.session(origin), block, reason=reason))


@group.command
def retire(run: Invocation, session: SessionName, refs: Refs, reason: Reason = None) -> Output:
    """Take messages, with their tool exchanges, out of the conversation. The audit keeps them."""
    found = run.session(session)
    active = {block.id for block in found.blocks() if block.state == "active"}
    retired = found.retire(*refs, reason=reason)
    notes = [
        f"The summary of {block.id} may quote what you retired, so it is withdrawn, "
        "and its other originals are back in the view."
        for block in found.blocks()
        if block.id in active and block.state == "inactive"
    ]
    if retired and found.is_resumable:
        notes.append("`resume` and recall give no summary that may quote it, even a later one.")
    return _changed(run, found, "retired", retired, notes)


@group.command
def pin(run: Invocation, session: SessionName, refs: Refs, reason: Reason = None) -> Output:
    """Keep messages out of every fold."""
    found = run.session(session)
    return _changed(run, found, "pinned", found.pin(*refs, reason=reason))


@group.command
def unpin(run: Invocation, session: SessionName, refs: Refs, reason: Reason = None) -> Output:
    """Let pinned messages be folded again."""
    found = run.session(session)
    return _changed(run, found, "unpinned", found.unpin(*refs, reason=reason))


@group.command
def fork(
    run: Invocation,
    session: SessionName,
    new_id: Annotated[str, typer.Argument(metavar="NEW_ID", help="The fork's id.")],
    at: Annotated[
        str | None, typer.Option(help="A version, a time, or the last ref to keep. Default: now.")
    ] = None,
) -> Output:
    """Start a new session from this one. Later events on either side stay on that side.

    Example: `foldbook fork fix-login second-try --at 12`
    """
    point = at if at and at[0] in "mMbB" else when(at)
    parent = run.session(session)
    version = parent.fork(new_id, point).version
    data = {"id": new_id, "parent": parent.id, "version": version}
    return Output(data, [f"Forked {parent.id} into {new_id}."], committed=True)


@group.command
def undo(
    run: Invocation,
    session: SessionName,
    version: Annotated[
        int | None, typer.Argument(metavar="VERSION", help="Default: the last such event.")
    ] = None,
    reason: Reason = None,
) -> Output:
    """Compensate a sweep, fold, deactivation, retirement or pin with a new event."""
    found = run.session(session)
    steps = found.undo(version, reason=reason)
    data = {"version": steps[-1].version, "events": steps}
    return Output(data, story(steps), hint=reaching_the_agent(run, found), committed=True)


def _request(file: str) -> object:
    if file == "-" and sys.stdin.isatty():
        warn("Paste the JSON, then press Ctrl-D.")
    return sys.stdin.buffer if file == "-" else file


def _turn(view: View) -> Output:
    counts = {key: len(getattr(view, key)) for key in ("recorded", "retired", "restored")}
    changes = ", ".join(f"{count:,} {key}" for key, count in counts.items() if count)
    line = f"Version {view.version}: {changes or 'nothing new'}. "
    line += f"The view has {plural(view.tokens, 'token')}."
    return Output(
        {"version": view.version, **counts, "tokens": view.tokens}, [line], committed=True
    )


def _switched(run: Invocation, session: Session, block: BlockInfo) -> Output:
    line = f"{block.id} is {views.state(block).text}."
    return Output(block, [line], hint=reaching_the_agent(run, session), committed=True)


def _changed(
    run: Invocation, session: Session, verb: str, refs: list[str], notes: Sequence[str] = ()
) -> Output:
    line = f"{verb.capitalize()} {listed(refs)}." if refs else f"Nothing changed: already {verb}."
    hint = reaching_the_agent(run, session) if refs else None
    return Output({verb: refs}, [line, *notes], hint=hint, committed=True)
