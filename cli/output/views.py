"""How views, diffs, blocks and explanations are laid out."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PureWindowsPath

from foldbook import (
    BlockInfo,
    Diff,
    Entry,
    Explanation,
    Hit,
    MessageInfo,
    RefInfo,
    Request,
    RequestInfo,
    SessionInfo,
    View,
)
from foldbook.cli.output.formatting import (
    clipped,
    indented,
    listed,
    local_time,
    plural,
    size,
    story,
    table,
)
from foldbook.cli.output.terminal import Line, Span, Styled, columns

_WIDE_ENOUGH_FOR_ALL_COLUMNS = 160
_SHORT_ID = 13
_SAYS_LITTLE = re.compile(r"\d+|.|cwd|src|main|repo|tmp|work|workspace")
_STATE_STYLES = {"active": "green", "inactive": "dim", "excluded": "red"}


def sessions(infos: Sequence[SessionInfo], *, whole_ids: bool = False) -> Iterator[Line]:
    narrow = columns() < _WIDE_ENOUGH_FOR_ALL_COLUMNS
    starts = Counter(info.id[:_SHORT_ID] for info in infos)
    rows = []
    for info in infos:
        short = (
            narrow
            and not whole_ids
            and len(info.id) > 2 * _SHORT_ID
            and starts[info.id[:_SHORT_ID]] == 1
        )
        name = Styled("cyan", info.id[:_SHORT_ID] if short else info.id)  # it works as a prefix
        tokens = f"~{info.tokens:,}" if info.context_tokens is None else info.context_tokens
        disk = "-" if info.disk_bytes is None else size(info.disk_bytes)
        counts = () if narrow else (info.version, info.messages, tokens, disk)
        title: Span = clipped(info.title)
        if info.unreadable:
            title = Styled("red", "DAMAGED" if info.damaged else "UNREADABLE")
        when = local_time(info.updated)[:-3]
        source = () if narrow else (info.source or "-",)
        rows.append(
            (name, _last_name(info.project), *source, when, info.compactions, *counts, title)
        )
    middle = ("LAST ACTIVE", ">COMPACTIONS")
    wide = ("SOURCE", *middle, ">VERSION", ">MESSAGES", ">TOKENS", ">DISK")
    return table(("SESSION", "PROJECT", *(middle if narrow else wide), "TITLE"), rows)


def _last_name(folder: str | None) -> str:
    return clipped(project_name(folder), 24) if folder else "-"


def project_name(folder: str) -> str:
    """Its last folder, or the last two if one says too little, as in `.worktrees/1`."""
    path = PureWindowsPath(folder)  # a session may come from another system: either slash counts
    if _SAYS_LITTLE.fullmatch(path.name) and path.parent.name:
        return f"{path.parent.name}/{path.name}"
    return path.name or folder


def hits(found: Sequence[Hit], limit: int | None) -> Iterator[Line]:
    for index, hit in enumerate(found):
        if not index or found[index - 1].session != hit.session:
            project = [Styled("dim", f"  {clipped(hit.project, 600)}")] if hit.project else []
            yield [Styled("bold", clipped(hit.session, 600)), *project]
        where = f"{hit.status}, in {hit.block}" if hit.block else hit.status
        speaker = "prompt" if hit.ref == "system" else hit.speaker
        yield [
            Styled("dim", f"  {local_time(hit.at)[:-3]}"),
            Styled("cyan", f"  {hit.ref}"),
            Styled("dim", f" {speaker}, {where}: "),
            *_marked(hit),
        ]
    yield plural(len(found), "hit") + (
        ", and the limit is reached." if len(found) == limit else "."
    )


def _marked(hit: Hit) -> Iterator[Span]:
    shown = 0
    for start, end in hit.spans:  # two words may overlap
        yield hit.snippet[shown:start]
        yield Styled("bold", hit.snippet[max(shown, start) : end])
        shown = max(shown, end)
    yield hit.snippet[shown:]


def view(session_id: str, shown: View, brief: bool) -> Iterator[Line]:
    counts = f"{plural(len(shown.entries), 'entry', 'entries')}, {plural(shown.tokens, 'token')}"
    yield Styled("bold", f"{clipped(session_id, 600)} at version {shown.version}: {counts}")
    if shown.context_tokens != shown.tokens:
        yield f"Those are estimates. By the provider's last count, it is {shown.context_tokens:,}."
    for block_id in shown.blank_blocks:
        yield f"{block_id} hides messages, but its source kept no summary to show in their place."
    yield from _entries(shown.entries, brief)


def requests(infos: Sequence[RequestInfo]) -> Iterator[Line]:
    has_costs = any(info.cost for info in infos)
    rows = []
    for info in infos:
        counts = (info.input_tokens, info.cached_tokens, info.output_tokens)
        rows.append(
            (
                Styled("cyan", str(info.n)),
                local_time(info.at),
                info.version,
                *("-" if count is None else count for count in counts),
                *(["-" if info.cost is None else f"{info.cost:.4f}"] if has_costs else []),
                clipped(info.model or "-"),
            )
        )
    costs = (">COST",) if has_costs else ()
    return table((">N", "TIME", ">VERSION", ">INPUT", ">CACHED", ">OUTPUT", *costs, "MODEL"), rows)


def request(sent: Request, brief: bool) -> Iterator[Line]:
    to = f"Request {sent.n} to {clipped(sent.model or 'the model')} at {local_time(sent.at)}"
    counted = f", {plural(sent.input_tokens, 'input token')}" if sent.input_tokens else ""
    yield Styled("bold", f"{to}: {plural(len(sent.entries), 'entry', 'entries')}{counted}")
    source = "The host recorded it" if sent.exact else "It is rebuilt from the transcript"
    yield Styled("dim", f"{source}. The tokens of each entry are estimates.")
    if isinstance(sent.tools, list):
        yield f"It defines {plural(len(sent.tools), 'tool')}; --json has them."
    if sent.system and not brief:
        yield from ("", Styled("cyan", "system"), indented(_instructions(sent.system)))
    yield from _entries(sent.entries, brief)


def _instructions(system: object) -> str:
    blocks = system if isinstance(system, list) else [system]
    return "\n".join(str(b.get("text", b) if isinstance(b, dict) else b) for b in blocks)


def _entries(entries: Sequence[Entry], brief: bool) -> Iterator[Line]:
    if brief:
        yield from table(("REF", "ROLE", ">TOKENS", "TEXT"), map(_row, entries))
        return
    for entry in entries:
        yield from _in_full(entry, "")


def diff(changes: Diff, speaker: str | None) -> Iterator[Line]:
    counts = f"{len(changes.added):,} entered, {len(changes.removed):,} left"
    counts += f" ({speaker} only)" if speaker else ""
    versions = f"From version {changes.start} to {changes.end}"
    yield Styled("bold", f"{versions}: {counts}, {changes.change:+,} tokens")
    before, after = changes.context_tokens
    if before is not None and after is not None:
        yield f"Those are estimates. By the provider's counts: from {before:,} to {after:,}."
    rows = [(Styled("red", "-"), *_row(entry)) for entry in changes.removed]
    rows += [(Styled("green", "+"), *_row(entry)) for entry in changes.added]
    if rows:
        yield from table(("", "REF", "ROLE", ">TOKENS", "TEXT"), rows)


def block_tree(blocks: Sequence[BlockInfo]) -> Iterator[Line]:
    by_id = {block.id: block for block in blocks}
    parents = {child: block.id for block in blocks for child in block.children}
    pending = [(block, "", "") for block in reversed(blocks) if block.id not in parents]
    rows = []
    while pending:
        block, branch, stem = pending.pop()
        name = Styled("magenta", branch + block.id)
        about = clipped(block.topic or block.summary)
        rows.append((name, block.tier, state(block), block.messages, block.tokens, about))
        children = [by_id[c] for c in block.children if c in by_id and parents[c] == block.id]
        for child in reversed(children):
            last = child is children[-1]
            pending.append(
                (child, stem + ("└ " if last else "├ "), stem + ("  " if last else "│ "))
            )
    return table(("BLOCK", ">TIER", "STATE", ">MESSAGES", ">TOKENS", "ABOUT"), rows)


def explanation(found: Explanation) -> Iterator[Line]:
    if message := found.message:
        heading = f"{message.speaker}, {plural(message.tokens, 'token')}, {status(message)}"
        text = message.text
        heading += f"; it replaced {message.replaces}" if message.replaces else ""
    elif block := found.block:
        heading = f"tier {block.tier}, {plural(block.tokens, 'token')}, {state(block).text}"
        heading += "" if found.verdict else f"; it stands for {plural(block.messages, 'message')}"
        heading += f", some through {listed(block.children)}" if block.children else ""
        text = block.summary or "(Its source did not keep the summary.)"
    yield [Styled("cyan", found.ref), Styled("bold", f" {heading}")]
    if verdict := found.verdict:
        overlap = f"{verdict.overlap} of the {verdict.covered} that it names are here"
        yield Styled("yellow", f"It is {verdict.verdict}: {verdict.reason} ({overlap}).")
    yield indented(text or "(No text was kept.)")
    yield ""
    yield from story(found.events)
    if found.block:
        yield from ("", Styled("bold", "Originals"))
        yield from originals(found)


def originals(found: Explanation) -> Iterator[Line]:
    stored = [message for message in found.originals if message.body]
    for message in stored:
        yield from _in_full(message, f", {status(message)}")
    if found.kept_text:
        yield from ("", Styled("dim", "As its source kept them:"), indented(found.kept_text))
    elif not stored:
        yield "None of them is in this session."


def status(info: RefInfo) -> str:
    words = [f"folded into {info.block}" if info.status == "folded" else str(info.status)]
    if isinstance(info, MessageInfo) and info.cause:
        words[0] += f" (replaced by {info.replaced_by})" if info.replaced_by else f" ({info.cause})"
    if info.block and info.status != "folded":
        words.append(f"under {info.block}")
    if info.protected:
        words.append("protected")
    return ", ".join(words)


def state(block: BlockInfo) -> Styled:
    cause = f" ({block.cause})" if block.cause else ""
    return Styled(_STATE_STYLES[block.state], block.state + cause)


def or_else(lines: Iterable[Line], instead: str) -> Iterator[Line]:
    remaining = iter(lines)
    yield next(remaining, instead)
    yield from remaining


def _row(entry: Entry) -> tuple[Span | int, ...]:
    return Styled("cyan", entry.ref or "-"), entry.speaker, entry.tokens, clipped(entry.preview, 72)


def _in_full(message: Entry | MessageInfo, suffix: str) -> Iterator[Line]:
    details = f" {clipped(message.speaker)}, {plural(message.tokens, 'token')}{suffix}"
    yield ""
    yield [Styled("cyan", message.ref), Styled("dim", details)]
    yield indented(message.text)
