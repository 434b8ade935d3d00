"""What each tool does, and answers that a model can act on."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from foldbook.app.commands import fold
from foldbook.app.commands.sync_cache import message_list, read_message
from foldbook.app.context import SessionContext
from foldbook.app.model_tools import arguments
from foldbook.app.model_tools.arguments import Arguments, Compress, Decompress, SearchContext
from foldbook.app.queries import recall
from foldbook.app.results import BlockInfo, Folded, MessageInfo, Range
from foldbook.domain.errors import InvalidInput, Refused, UnknownBlock
from foldbook.domain.values import Block
from foldbook.formats import dialects
from foldbook.formats.body import Body
from foldbook.formats.dialects.base import Dialect, Json, Part
from foldbook.store.open_session import OpenSession
from foldbook.store.unit_of_work import UnitOfWork

_PAGE = 20_000  # characters of originals in one answer, so that reading them cannot flood the view
_MAX_HITS = 20
_MAX_RANGES = 8


class _Tool(NamedTuple):
    description: str
    arguments: type[Arguments]
    run: Callable[[SessionContext, Any], str]


def definitions(dialect: Dialect) -> list[Json]:
    if dialect not in dialects.WIRE:
        choices = ", ".join(wire.name for wire in dialects.WIRE)
        raise InvalidInput(f"tool definitions need a dialect: {choices}.")
    return [
        dialect.tool_definition(name, tool.description, _schema(name).value())
        for name, tool in TOOLS.items()
    ]


@cache
def _schema(name: str) -> Body:
    """An agent asks on every turn, and a Body gives each caller a copy of its own."""
    return Body.of(arguments.schema_of(TOOLS[name].arguments))


def call(context: SessionContext, name: str, given: Any, call_id: str = "") -> Part:
    try:
        if not isinstance(name, str) or name not in TOOLS:
            raise InvalidInput(f"there is no tool {name!r:.60}. Use one of {', '.join(TOOLS)}.")
        tool = TOOLS[name]
        text = tool.run(context, arguments.read(tool.arguments, given))
    except (InvalidInput, Refused, UnknownBlock) as error:
        return Part("result", f"Nothing was changed: {error}", call_id, failed=True)
    return Part("result", text, call_id)


def answer(context: SessionContext, reply: Any, expected: Dialect) -> list[Json]:
    """Runs the calls to these tools in a reply, and gives the messages with their results."""
    replies = [read_message(i, message, expected) for i, message in enumerate(message_list(reply))]
    calls = [
        (parsed.dialect, part)
        for parsed in replies
        for part in parsed.dialect.parts(parsed.body.value())
        if part.kind == "call" and part.is_plain_call and part.tool in TOOLS
    ]
    results = [call(context, part.tool, part.text, part.call_id) for _, part in calls]
    return calls[0][0].tool_results(results) if calls else []


def _compress(context: SessionContext, given: Compress) -> str:
    ranges = [Range(r.start, r.end, r.summary, r.topic or None) for r in given.content]

    def act(work: UnitOfWork) -> str:
        batch = fold.fold_many(work, ranges, None, context.counter)
        if not batch.blocks:
            raise Refused(" ".join(map(str, batch.skipped)))
        size = f"The context is now about {work.opened.live_view.tokens} tokens."
        return "\n".join([*map(_folded, batch.blocks), *batch.warnings, size])

    return context.command(act)


def _folded(block: Folded) -> str:
    refs, saved = block.covered, block.tokens_saved
    span = f"{len(refs)} entries, {refs[0]} to {refs[-1]}," if len(refs) > 1 else refs[0]
    text = f"Folded {span} into {block.id} (tier {block.tier})"
    text += f", saving {saved} tokens." if saved > 0 else ", but the summary is no shorter."
    if block.widened:
        text += f" It also took in {', '.join(block.widened)}, to keep a tool exchange whole."
    if block.left_out:
        text += f" Left in place, being protected or unfinished: {', '.join(block.left_out)}."
    return text


def _decompress(context: SessionContext, given: Decompress) -> str:
    originals = context.query(lambda opened: recall.originals(opened, given.ref))
    text = "\n\n".join(map(_section, originals)) or "Its originals were not stored."
    end = given.offset + _PAGE
    page = text[given.offset : end] or "There is no more."
    if end < len(text):
        page += f"\n\n[{len(text) - end} more characters: call again with offset {end}.]"
    return page


def _section(member: MessageInfo | BlockInfo | str) -> str:
    if isinstance(member, str):
        return member
    if isinstance(member, BlockInfo):
        return f"[{member.id}, a block that can be decompressed]\n{member.summary}"
    retired = f", retired: {member.cause}" if member.status == "retired" else ""
    return f"[{member.ref} {member.speaker}{retired}]\n{member.text}"


def _search(context: SessionContext, given: SearchContext) -> str:
    hits = recall.find(context, given.query)
    if not hits:
        return (
            f"Nothing outside the visible context contains {given.query!r}. The match is literal."
        )
    lines = [
        f"{hit.ref} ({hit.role}, {f'in {hit.block}' if hit.block else hit.status}): {hit.snippet}"
        for hit in reversed(hits[:_MAX_HITS])
    ]
    shown = f"The last {_MAX_HITS} of {len(hits)}" if len(hits) > _MAX_HITS else str(len(hits))
    return "\n".join([f"{shown} found. Pass a ref to decompress to read it whole.", *lines])


def _status(opened: OpenSession) -> str:
    view = opened.live_view
    blocks = [f"{b.id} ({b.tokens} tokens)" for b in view.items if isinstance(b, Block)]
    foldable = fold.foldable(opened, spare=fold.SPARE_ENTRIES, with_blocks=False)
    ranges = [f"{r.start} to {r.end} ({r.tokens} tokens)" for r in foldable]
    return (
        f"The context has {len(view.items)} entries, about {view.tokens} tokens.\n"
        f"Blocks: {', '.join(blocks) or 'none'}.\n"
        f"Worth compressing: {', '.join(ranges[:_MAX_RANGES]) or 'nothing yet'}."
    )


TOOLS = {
    "compress": _Tool(
        "Replace finished parts of this conversation with summaries that you write, to free up "
        "context. Each message begins with its ref, as in [ref:m00007]; do not write those labels "
        "yourself. A range of blocks becomes one higher block. The originals stay searchable.",
        Compress,
        _compress,
    ),
    "decompress": _Tool(
        "Read the originals behind a summary, or one message by its ref. The summary stays.",
        Decompress,
        _decompress,
    ),
    "search_context": _Tool(
        "Find text, ignoring case, in the parts of this conversation that you can no longer see.",
        SearchContext,
        _search,
    ),
    "context_status": _Tool(
        "See how large the context is, and which ranges are worth compressing.",
        Arguments,
        lambda context, _: context.query(_status),
    ),
}
