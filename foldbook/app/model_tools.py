"""Tools with which a model manages its own context, and answers that it can act on."""

import json
from collections.abc import Callable
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple

from foldbook.app.commands.sync_cache import message_list, read_message
from foldbook.app.queries import recall
from foldbook.app.results import BlockInfo, Folded, MessageInfo, Range
from foldbook.domain.errors import InvalidInput, Refused, UnknownBlock
from foldbook.domain.refs import parse
from foldbook.formats import dialects
from foldbook.formats.dialects.base import Json, Part

if TYPE_CHECKING:
    from foldbook.session import Session

_PAGE = 20_000  # characters of originals in one answer, so that reading them cannot flood the view
_MAX_HITS = 20
_MAX_RANGES = 8


class _Tool(NamedTuple):
    description: str
    properties: Json
    required: list[str]
    run: Callable[["Session", Json], str]

    @property
    def schema(self) -> Json:
        return {"type": "object", "properties": self.properties, "required": self.required}


def definitions(session: "Session", dialect: str | None) -> list[Json]:
    chosen = dialects.named(session.dialect if dialect is None else dialect)
    if chosen not in dialects.WIRE:
        choices = ", ".join(wire.name for wire in dialects.WIRE)
        raise InvalidInput(f"tool definitions need a dialect: {choices}.")
    return [
        chosen.tool_definition(name, tool.description, deepcopy(tool.schema))
        for name, tool in TOOLS.items()
    ]


def call(session: "Session", name: str, arguments: Any, call_id: str = "") -> Part:
    try:
        if not isinstance(name, str) or name not in TOOLS:
            raise InvalidInput(f"there is no tool {name!r:.60}. Use one of {', '.join(TOOLS)}.")
        fields = _decoded(arguments or {})
        # A bare list can only be the ranges to compress.
        text = TOOLS[name].run(session, fields if isinstance(fields, dict) else {"content": fields})
    except (InvalidInput, Refused, UnknownBlock) as error:
        return Part("failure", f"Nothing was changed: {error}", call_id)
    return Part("result", text, call_id)


def answer(session: "Session", reply: Any) -> list[Json]:
    expected = dialects.named(session.dialect)
    parsed_messages = [
        read_message(i, message, expected) for i, message in enumerate(message_list(reply))
    ]
    calls = [
        (parsed.dialect, part)
        for parsed in parsed_messages
        for part in parsed.dialect.parts(parsed.body.value())
        if part.kind == "call" and part.tool in TOOLS
    ]
    results = [call(session, part.tool, part.text, part.call_id) for _, part in calls]
    return calls[0][0].tool_results(results) if calls else []


def _compress(session: "Session", arguments: Json) -> str:
    content = _decoded(arguments.get("content", arguments))
    wanted = content if isinstance(content, list) else [content]
    if not wanted:
        raise InvalidInput("`content` is empty. Give at least one {startId, endId, summary}.")
    topic = arguments.get("topic")
    batch = session.fold_many([_range(_decoded(item), topic) for item in wanted])
    if not batch.blocks:
        raise Refused(" ".join(map(str, batch.skipped)))
    lines = [*map(_folded, batch.blocks), *batch.warnings]
    return "\n".join([*lines, f"The context is now about {session.view().tokens} tokens."])


def _range(item: object, topic: Any) -> Range:
    fields = item if isinstance(item, dict) else {}
    if missing := [key for key in ("startId", "endId", "summary") if key not in fields]:
        raise InvalidInput(f"a range lacks {' and '.join(missing)}. Give startId, endId, summary.")
    start, end = _ref(fields["startId"]), _ref(fields["endId"])
    return Range(start, end, fields["summary"], fields.get("topic", topic))


def _folded(block: Folded) -> str:
    text = f"Folded {_span(block.covered)} into {block.id} (tier {block.tier})"
    saved = block.tokens_saved
    text += f", saving {saved} tokens." if saved > 0 else ", but the summary is no shorter."
    if block.widened:
        text += f" It also took in {', '.join(block.widened)}, to keep a tool exchange whole."
    if block.left_out:
        text += f" Left in place, being protected or unfinished: {', '.join(block.left_out)}."
    return text


def _decompress(session: "Session", arguments: Json) -> str:
    ref = _ref(arguments.get("blockId", arguments.get("id", arguments.get("ref"))))
    originals = session._query(lambda opened: recall.originals(opened, ref))
    text = "\n\n".join(map(_section, originals)) or "Its originals were not stored."
    given = str(arguments.get("offset", 0))
    offset = int(given) if given.isdecimal() and len(given) < 12 else 0
    rest = len(text) - offset - _PAGE
    more = f"\n\n[{rest} more characters: call again with offset {offset + _PAGE}.]"
    return (text[offset : offset + _PAGE] or "There is no more.") + (more if rest > 0 else "")


def _section(member: MessageInfo | BlockInfo | str) -> str:
    if isinstance(member, str):
        return member
    if isinstance(member, BlockInfo):
        return f"[{member.id}, a block that can be decompressed]\n{member.summary}"
    retired = f", retired: {member.cause}" if member.status == "retired" else ""
    return f"[{member.ref} {member.role}{retired}]\n{member.text}"


def _search(session: "Session", arguments: Json) -> str:
    query = arguments.get("query")
    if not isinstance(query, str) or not query:
        raise InvalidInput("`query` must be the text to look for.")
    hits = recall.find(session._repository, session.id, query)
    if not hits:
        return f"Nothing outside the visible context contains {query!r}. The match is literal."
    lines = [
        f"{hit.ref} ({hit.role}, {f'in {hit.block}' if hit.block else hit.status}): {hit.snippet}"
        for hit in hits[-_MAX_HITS:]
    ]
    shown = f"The last {_MAX_HITS} of {len(hits)}" if len(hits) > _MAX_HITS else str(len(hits))
    return "\n".join([f"{shown} found. Pass a ref to decompress to read it whole.", *lines])


def _status(session: "Session", arguments: Json) -> str:
    view = session.view()
    blocks = [f"{e.ref} ({e.tokens} tokens)" for e in view.entries if isinstance(parse(e.ref), str)]
    ranges = [f"{r.start} to {r.end} ({r.tokens} tokens)" for r in session.foldable()]
    return (
        f"The context has {len(view.entries)} entries, about {view.tokens} tokens.\n"
        f"Blocks: {', '.join(blocks) or 'none'}.\n"
        f"Worth compressing: {', '.join(ranges[:_MAX_RANGES]) or 'nothing yet'}."
    )


def _decoded(value: Any) -> Any:
    """Models often send JSON inside a string, sometimes with raw line breaks in it."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value, strict=False)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"the arguments are not valid JSON ({error}).") from None


def _ref(value: object) -> str:
    """A ref as a model may write it: bare, as its label, or as a number."""
    if value is None:
        raise InvalidInput("a ref is missing. Refs look like m00007 or b1.")
    text = str(value).strip().strip("[]").removeprefix("ref:")
    return f"m{text}" if text.isdecimal() else text


def _span(refs: list[str]) -> str:
    return f"{len(refs)} entries, {refs[0]} to {refs[-1]}," if len(refs) > 1 else refs[0]


def _text(description: str) -> Json:
    return {"type": "string", "description": description}


_RANGE = {
    "type": "object",
    "properties": {
        "startId": _text("The first ref, such as m00002, or a block such as b1."),
        "endId": _text("The last ref or block."),
        "summary": _text("All that you will need later: decisions, paths, names, open questions."),
        "topic": _text("A few words that name the subject."),
    },
    "required": ["startId", "endId", "summary"],
}
TOOLS = {
    "compress": _Tool(
        "Replace finished parts of this conversation with summaries that you write, to free up "
        "context. Each message begins with its ref, as in [ref:m00007]; do not write those labels "
        "yourself. A range of blocks becomes one higher block. The originals stay searchable.",
        {"content": {"type": "array", "items": _RANGE, "description": "The ranges to replace."}},
        ["content"],
        _compress,
    ),
    "decompress": _Tool(
        "Read the originals behind a summary, or one message by its ref. The summary stays.",
        {
            "blockId": _text("A block such as b1, or a message such as m00007."),
            "offset": {"type": "integer", "description": "Where to go on in a long answer."},
        },
        ["blockId"],
        _decompress,
    ),
    "search_context": _Tool(
        "Find text, ignoring case, in the parts of this conversation that you can no longer see.",
        {"query": _text("The exact words to look for.")},
        ["query"],
        _search,
    ),
    "context_status": _Tool(
        "See how large the context is, and which ranges are worth compressing.", {}, [], _status
    ),
}
