"""Commands that read a ledger and change nothing."""

import re
from typing import Annotated

import typer

from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import (
    WHEN,
    Project,
    SessionOrLatest,
    Since,
    Speaker,
    moment,
    pairs,
    session_and,
    when,
)
from foldbook.cli.output import views
from foldbook.cli.output.formatting import problems, story, table
from foldbook.cli.output.terminal import Output, Styled

group = Group("Audit")

_VIEW_FIELDS = (
    "version", "tokens", "context_tokens", "system", "messages", "entries", "blank_blocks"
)  # fmt: skip

_SHORTEST_NUMERIC_PREFIX = 6
_PROJECTS_SUGGESTED = 3


@group.command
def sessions(
    run: Invocation,
    project: Project = None,
    source: Annotated[str | None, typer.Option(help="Only from this agent, such as codex.")] = None,
    since: Since = None,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only sessions with this.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first so many.")] = None,
    after: Annotated[
        str | None, typer.Option(metavar="SESSION", help="Only those that are listed after it.")
    ] = None,
) -> Output:
    """List the sessions, most recently active first.

    Example: `foldbook sessions --project . --since 7d`
    """
    wanted, start = pairs(metadata), moment(since, starts_range=True)
    infos = run.ledger().sessions(
        project=project,
        source=source,
        since=start,
        metadata=wanted,
        limit=limit,
        after=run.session_id(after),
    )
    is_filtered = any((project, source, since, metadata, after))
    nothing = "No session matches." if is_filtered else "The ledger has no sessions."
    lines = views.sessions(infos) if infos else [nothing]
    warnings = [f"Warning: {info.unreadable}" for info in infos if info.unreadable]
    hint = None if infos else _values_that_exist(run, project, source)
    return Output(infos, lines, warnings, hint=hint, rows=True)


def _values_that_exist(run: Invocation, project: str | None, source: str | None) -> str | None:
    ledger = run.ledger()
    if source and not ledger.sessions(source=source, limit=1):
        sources = sorted({info.source for info in ledger.sessions() if info.source})
        return f"the ledger's sources are {', '.join(sources)}." if sources else None
    if project and not ledger.sessions(project=project, limit=1):
        paths = [info.path for info in ledger.projects()]
        alike = [path for path in paths if project.casefold() in path.replace("\\", "/").casefold()]
        if shown := (alike or paths)[:_PROJECTS_SUGGESTED]:
            return f"--project takes a folder, such as {' or '.join(shown)}."
    return None


@group.command
def view(
    run: Invocation,
    session: SessionOrLatest = None,
    at: Annotated[str | None, typer.Option(metavar=WHEN, help="As it was then.")] = None,
    brief: Annotated[bool, typer.Option("--brief", help="One line for each entry.")] = False,
    labels: Annotated[
        bool, typer.Option("--labels", help="Put refs in the JSON messages.")
    ] = False,
) -> Output:
    """Show what the model is sent: messages, with each summary in place of what it covers.

    Example: `foldbook view fix-login --at 2026-03-14T09:30:00`
    """
    moment, found = when(at), run.session(session)
    shown = found.view(moment, labels=labels)
    fields = _VIEW_FIELDS if run.as_json else ()
    return Output(
        {key: getattr(shown, key) for key in fields}, views.view(found.id, shown, brief), rows=brief
    )


@group.command
def requests(run: Invocation, session: SessionOrLatest = None) -> Output:
    """List the calls to the model, with the tokens that the provider counted.

    Example: `foldbook requests fix-login`
    """
    infos = run.session(session).requests()
    lines = views.requests(infos) if infos else ["The session has no recorded requests."]
    return Output(infos, lines, rows=True)


@group.command
def request(
    run: Invocation,
    session: SessionOrLatest = None,
    n: Annotated[str | None, typer.Argument(metavar="N", help="Its number, from 1.")] = None,
    brief: Annotated[bool, typer.Option("--brief", help="One line for each entry.")] = False,
) -> Output:
    """Show exactly what the model was sent in one call.

    Example: `foldbook request fix-login 3`
    """
    name, number = session_and(session, n, "a request's number")
    if not re.fullmatch("[0-9]{1,18}", number):
        raise typer.BadParameter(f"{number!r} is not a request's number, such as 3.")
    sent = run.session(name).request(int(number))
    return Output(sent, views.request(sent, brief), rows=brief)


@group.command
def replay(
    run: Invocation,
    session: SessionOrLatest = None,
    start: Annotated[str | None, typer.Option("--from", metavar=WHEN, help="Start here.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar=WHEN, help="Stop here.")] = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(
            help="Only these events: record, retire, replace, restore, fold, deactivate, "
            "reactivate, sweep, unsweep, pin, unpin, redact, request or fork."
        ),
    ] = None,
) -> Output:
    """Tell a session's story: each event, and what it did to the view.

    Example: `foldbook replay fix-login --kind fold --kind retire`
    """
    kinds = [word.strip() for words in kind or () for word in words.split(",")]
    first, last = when(start, starts_range=True), when(end)
    steps = run.session(session).replay(first, last, kinds=kinds)
    return Output(steps, views.or_else(story(steps), "No event matches."), rows=True)


@group.command
def diff(
    run: Invocation,
    session: SessionOrLatest = None,
    start: Annotated[
        str | None, typer.Argument(metavar="FROM", help="A version or a time.")
    ] = None,
    end: Annotated[str | None, typer.Argument(metavar="TO", help="Default: now.")] = None,
    speaker: Speaker = None,
) -> Output:
    """Show what entered and what left the view between two moments.

    Example: `foldbook diff fix-login 12 13 --speaker user`
    """
    name, start = session_and(session, start, "the version or the time to start from")
    if name and end is None and _is_a_moment(run, name):
        name, start, end = None, name, start
    first, last = when(start) or 0, when(end)
    changes = run.session(name).diff(first, last, speaker=speaker)
    return Output(changes, views.diff(changes, speaker), rows=True)


def _is_a_moment(run: Invocation, word: str) -> bool:
    """In `diff 12 13`, the 12 might also be the start of a session's id."""
    try:
        when(word)
    except typer.BadParameter:
        return False
    whole = run.completion(word)
    if whole and whole != word and len(word) < _SHORTEST_NUMERIC_PREFIX:
        raise typer.BadParameter(f"{word} may be a version or session {whole}. Name the session.")
    return not whole


@group.command
def show(
    run: Invocation,
    session: SessionOrLatest = None,
    ref: Annotated[str | None, typer.Argument(metavar="REF", help="A message or a block.")] = None,
) -> Output:
    """Show a message or block, its originals, and why it is or is not in the view.

    Example: `foldbook show fix-login m7`
    """
    name, ref = session_and(session, ref, "a message or a block")
    explanation = run.session(name).show(ref)
    subject = explanation.message or explanation.block
    return Output(vars(subject) | vars(explanation), views.explanation(explanation))


@group.command
def expand(
    run: Invocation,
    session: SessionOrLatest = None,
    block: Annotated[
        str | None, typer.Argument(metavar="BLOCK", help="A block, such as b1.")
    ] = None,
) -> Output:
    """Print the original messages that a block stands for."""
    name, block = session_and(session, block, "a block")
    found = run.session(name)
    if run.as_json:
        return Output(found.expand(block), ())
    return Output(None, views.originals(found.show(found.block(block).id)))


@group.command
def blocks(run: Invocation, session: SessionOrLatest = None) -> Output:
    """Show a session's blocks as a tree."""
    infos = run.session(session).blocks()
    return Output(
        infos, views.block_tree(infos) if infos else ["The session has no blocks."], rows=True
    )


@group.command
def refs(
    run: Invocation,
    session: SessionOrLatest = None,
    released: Annotated[bool, typer.Option("--all", help="Released refs too.")] = False,
) -> Output:
    """Show the ref map: the refs in the view, and those under a shown block."""
    infos = list(run.session(session).refs(released=released).values())
    rows = (
        (Styled("cyan", i.ref), i.speaker, views.status(i), i.tokens, i.host_id or "")
        for i in infos
    )
    lines = table(("REF", "ROLE", "STATUS", ">TOKENS", "HOST ID"), rows)
    return Output(infos, lines if infos else ["The session has no refs in use."])


@group.command
def search(
    run: Invocation,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What to find, ignoring case.")],
    session: Annotated[str | None, typer.Option(help="Only in this session.")] = None,
    words: Annotated[
        bool, typer.Option("--words", help="Find all the words in any order, best first.")
    ] = False,
    regex: Annotated[bool, typer.Option("--regex", help="TEXT is a regular expression.")] = False,
    project: Project = None,
    since: Since = None,
    until: Annotated[str | None, typer.Option(metavar="TIME_OR_AGE", help="Up to then.")] = None,
    speaker: Speaker = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many hits.")] = None,
) -> Output:
    """Find text in any message, summary or system prompt, newest first.

    Example: `foldbook search "connection refused" --project . --since 7d`
    """
    start, end = moment(since, starts_range=True), moment(until, starts_range=False)
    hits = run.ledger().search(
        text,
        run.session_id(session),
        regex=regex,
        words=words,
        project=project,
        since=start,
        until=end,
        speaker=speaker,
        limit=limit,
    )
    return Output(hits, views.hits(hits, limit), problems(hits.errors), failed=bool(hits.errors))
