"""Commands that read a ledger and change nothing."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from foldbook.cli.app import Group
from foldbook.cli.invocation import Invocation
from foldbook.cli.options import BlockId, SessionName, moment, when
from foldbook.cli.output import views
from foldbook.cli.output.formatting import problems, story, table
from foldbook.cli.output.terminal import Output, Styled

group = Group("Audit")

_VIEW_FIELDS = (
    "version", "tokens", "context_tokens", "system", "messages", "entries", "blank_blocks"
)  # fmt: skip

WHEN = "VERSION_OR_TIME"


@group.command
def sessions(run: Invocation) -> Output:
    """List the sessions, most recently active first."""
    infos = run.ledger().sessions()
    lines = views.sessions(infos) if infos else ["The ledger has no sessions."]
    warnings = [f"Warning: {info.unreadable}" for info in infos if info.unreadable]
    return Output(infos, lines, warnings, rows=True)


@group.command
def view(
    run: Invocation,
    session: SessionName,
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
def requests(run: Invocation, session: SessionName) -> Output:
    """List the calls to the model, with the tokens that the provider counted.

    Example: `foldbook requests fix-login`
    """
    infos = run.session(session).requests()
    lines = views.requests(infos) if infos else ["The session has no recorded requests."]
    return Output(infos, lines, rows=True)


@group.command
def request(
    run: Invocation,
    session: SessionName,
    n: Annotated[int, typer.Argument(metavar="N", min=1, help="Its number, from 1.")],
    brief: Annotated[bool, typer.Option("--brief", help="One line for each entry.")] = False,
) -> Output:
    """Show exactly what the model was sent in one call.

    Example: `foldbook request fix-login 3`
    """
    sent = run.session(session).request(n)
    return Output(sent, views.request(sent, brief), rows=brief)


@group.command
def replay(
    run: Invocation,
    session: SessionName,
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
    session: SessionName,
    start: Annotated[str, typer.Argument(metavar="FROM", help="A version or a time.")],
    end: Annotated[str | None, typer.Argument(metavar="TO", help="Default: now.")] = None,
) -> Output:
    """Show what entered and what left the view between two moments.

    Example: `foldbook diff fix-login 12 13`
    """
    first, last = when(start) or 0, when(end)
    changes = run.session(session).diff(first, last)
    return Output(changes, views.diff(changes), rows=True)


@group.command
def show(
    run: Invocation,
    session: SessionName,
    ref: Annotated[str, typer.Argument(metavar="REF", help="A message or a block.")],
) -> Output:
    """Show a message or block, its originals, and why it is or is not in the view.

    Example: `foldbook show fix-login m7`
    """
    explanation = run.session(session).show(ref)
    subject = explanation.message or explanation.block
    return Output(vars(subject) | vars(explanation), views.explanation(explanation))


@group.command
def expand(run: Invocation, session: SessionName, block: BlockId) -> Output:
    """Print the original messages that a block stands for."""
    found = run.session(session)
    if run.as_json:
        return Output(found.expand(block), ())
    return Output(None, views.originals(found.show(found.block(block).id)))


@group.command
def blocks(run: Invocation, session: SessionName) -> Output:
    """Show a session's blocks as a tree."""
    infos = run.session(session).blocks()
    return Output(
        infos, views.block_tree(infos) if infos else ["The session has no blocks."], rows=True
    )


@group.command
def refs(
    run: Invocation,
    session: SessionName,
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
    project: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Only sessions in or below this folder.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME_OR_AGE", help="From then on: 2026-03-14, or 7d.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME_OR_AGE", help="Up to then.")] = None,
    speaker: Annotated[
        str | None,
        typer.Option(help="Only user, assistant, tool, host, summary, system or developer."),
    ] = None,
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


@group.command
def report(
    run: Invocation,
    session: SessionName,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path(
        "audit.html"
    ),
) -> Output:
    """Write the audit as one HTML page that makes no network request.

    Example: `foldbook report fix-login -o audit.html`
    """
    found = run.session(session)
    if output == Path("-") and not run.as_json:
        sys.stdout.write(found.report())
        return Output(None, ())
    with run.ledger().output(output) as file:
        file.write(found.report())
    return Output({"session": found.id, "path": str(output)}, [f"Wrote {output}."])
