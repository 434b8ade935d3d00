"""How the answers of `dropped` and `context` are laid out."""

import posixpath
from collections.abc import Collection, Iterator, Sequence

from foldbook import Context, Dropped, DroppedPrompt, Trimmed
from foldbook.cli.output.formatting import clipped, indented, local_time, plural, table
from foldbook.cli.output.terminal import Line, Span, Styled

_ROWS_SHOWN = 8
_BAR_WIDTH = 20
_PARTLY = 0.25  # of a prompt's words
_OCCASIONS = {"rejection": " (you refused a call)", "answer": " (you answered a question)"}
_KINDS = {
    "system": "system prompt",
    "tools": "tool definitions",
    "prompt": "your prompts",
    "injected": "added by the agent",
    "summary": "summaries",
    "reply": "replies",
    "call": "tool calls",
    "result": "tool results",
    "media": "images and documents",
}


def dropped(losses: Sequence[Dropped], trimmed: Trimmed | None) -> Iterator[Line]:
    """`trimmed` is None if one compaction was asked for."""
    otherwise = list(_trimmed(trimmed)) if trimmed else []
    if not losses:
        yield "The session has had no compaction" + (
            "." if otherwise else ", so none has dropped anything."
        )
    told = [loss for loss in losses if not loss.undone or trimmed is None]
    for index, loss in enumerate(losses):
        if index:
            yield ""
        yield from _heading(loss)
        if loss in told:
            yield from _loss(loss)
    if losses and otherwise:
        yield ""
    yield from otherwise
    if any(loss.has_summary and (loss.prompts or loss.no_longer_quoted) for loss in told):
        yield ""
        yield Styled("dim", '"Quoted" compares words, not meaning: a summary may say it otherwise.')


def _trimmed(trimmed: Trimmed) -> Iterator[Line]:
    if trimmed.cut:
        yield f"The agent has cut {plural(trimmed.cut, 'message')} from the start of its history."
    if trimmed.cleared:
        yield f"The agent has cleared the tool output in {plural(trimmed.cleared, 'message')}."


def _heading(loss: Dropped) -> Iterator[Line]:
    about = "" if loss.counted else "~"
    tokens = f"from {about}{loss.tokens_before:,} to {about}{loss.tokens_after:,} tokens"
    heading = f" {local_time(loss.at)[:-3]}: {tokens}, {plural(loss.messages, 'message')} dropped"
    yield [Styled("magenta", loss.block), Styled("bold", heading)]
    if loss.undone:
        yield Styled("green", "It has since been undone, which gave them back.")


def _loss(loss: Dropped) -> Iterator[Line]:
    prompts = [prompt for prompt in loss.prompts if prompt.kind != "command"]
    count = f"It dropped {len(prompts) or 'none'} of your prompts"
    if not prompts:
        yield f"{count}."
    elif not loss.has_summary:
        yield f"{count}, and left no summary that can be read."
    else:
        yield f"{count}. The summary quotes {sum(prompt.quoted for prompt in prompts) or 'none'}."
    if loss.prompts_kept:
        yield f"The agent kept {plural(loss.prompts_kept, 'prompt')} beside the summary."
    yield from _prompts(loss.prompts, loss)
    if loss.no_longer_quoted:
        yield "An earlier summary quoted these, and this one does not."
        yield from _prompts(loss.no_longer_quoted, loss)
    if loss.files:
        folder = _common_folder(loss.files, loss.project)
        under = f", under {clipped(folder, 600)}" if folder else ""
        yield f"It no longer has {plural(len(loss.files), 'file')}{under}:"
        for path in sorted(loss.files, key=lambda path: path not in loss.edited_files):
            how = "edited" if path in loss.edited_files else "read"
            yield [Styled("dim", f"  {how:<7}"), _one_line(path.removeprefix(folder))]


def _prompts(prompts: Sequence[DroppedPrompt], loss: Dropped) -> Iterator[Line]:
    for prompt in sorted(prompts, key=lambda prompt: (prompt.kind == "command", prompt.quoted)):
        verdict = Styled("red", "not quoted" if loss.has_summary else "")
        if prompt.kind == "command":
            verdict = Styled("dim", "a command")
        elif prompt.quoted:
            verdict = Styled("green", "quoted")
        elif prompt.overlap >= _PARTLY:
            verdict = Styled("yellow", f"partly quoted ({prompt.overlap:.0%})")
        occasion = Styled("dim", _OCCASIONS.get(prompt.kind, ""))
        yield [Styled("cyan", f"  {prompt.ref} "), verdict, occasion]
        yield indented(indented(prompt.text))


def context(contents: Context) -> Iterator[Line]:
    which = f"Request {contents.request}" if contents.request else f"Version {contents.version}"
    basis = "all estimated"
    if contents.counted:
        basis = "as the provider counted" if contents.request else "from the provider's last count"
    yield Styled("bold", f"{which}: {plural(contents.tokens, 'token')}, {basis}")
    kinds = [(_KINDS.get(kind, kind), tokens) for kind, tokens in contents.by_kind.items()]
    if contents.unaccounted > 0:
        kinds.append(("not accounted for", contents.unaccounted))
    yield from _shares("KIND", kinds, contents, len(kinds))
    yield from _shares("TOOL", list(contents.by_tool.items()), contents, _ROWS_SHOWN)
    folder = _common_folder(contents.by_file, contents.project)
    files = [(path.removeprefix(folder), tokens) for path, tokens in contents.by_file.items()]
    heading = f"FILE, under {clipped(folder, 600)}" if folder else "FILE"
    yield from _shares(heading, files, contents, _ROWS_SHOWN)
    yield from _largest(contents, folder)
    if contents.counted:
        yield ""
        yield from (Styled("dim", line) for line in _on_the_estimates(contents))


def _shares(
    heading: str, counts: Sequence[tuple[str, int]], contents: Context, shown: int
) -> Iterator[Line]:
    whole = max(contents.tokens, contents.tokens - contents.unaccounted)
    if len(counts) > shown + 1:
        rest = sum(tokens for _, tokens in counts[shown:])
        counts = [*counts[:shown], (f"({len(counts) - shown:,} more)", rest)]
    rows = []
    for name, tokens in counts:
        bar = Styled("cyan", ("█" * round(_BAR_WIDTH * tokens / whole)).ljust(_BAR_WIDTH))
        rows.append((tokens, f"{tokens / whole:.0%}", bar, name))
    if rows:
        yield ""
        yield from table(("> TOKENS", ">SHARE", "", heading), rows)


def _largest(contents: Context, folder: str) -> Iterator[Line]:
    rows: list[Sequence[Span | int]] = []
    for entry in contents.largest[:_ROWS_SHOWN]:
        about = entry.file.removeprefix(folder) if entry.file else clipped(entry.text)
        rows.append(
            (entry.tokens, Styled("cyan", entry.ref or "-"), entry.tool or entry.speaker, about)
        )
    if rows:
        yield ""
        yield from table(("> TOKENS", "REF", "FROM", "LARGEST ENTRIES"), rows)


def _on_the_estimates(contents: Context) -> Iterator[str]:
    if contents.unaccounted <= 0:
        yield f"The rows are estimates, and come to {-contents.unaccounted:,} too many."
        return
    yield "Not accounted for is what the rows, being estimates, miss, or the transcript lacks."
    if missing := [_KINDS[kind] for kind in ("system", "tools") if kind not in contents.by_kind]:
        yield f"This transcript has no {' and no '.join(missing)}."


def _common_folder(paths: Collection[str], project: str | None) -> str:
    """What the names may be shown without, with its slash. Relative ones start at the project."""
    common = project or "/"
    if paths and all(path.startswith("/") for path in paths):
        common = posixpath.commonpath(map(posixpath.dirname, paths))
    return "" if common == "/" else f"{common.rstrip('/')}/"


def _one_line(name: str) -> str:
    return name.replace("\n", "\\n")
