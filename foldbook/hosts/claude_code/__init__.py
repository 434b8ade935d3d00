"""Claude Code transcripts: which conversations a file holds, and what they are called."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from foldbook.formats import files, jsonl
from foldbook.formats.dialects.base import Json
from foldbook.hosts.claude_code.parser import Parser, Records
from foldbook.hosts.sources import ImportLog, Source, identifier
from foldbook.hosts.writer import Writer, transcript

SOURCE = "claude-code"

_LOOKAHEAD = 64
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SESSION_ID = re.compile(r'"sessionId"\s*:\s*"([^"\\]{1,200})"')


def recognises(head: list[Json]) -> bool:
    return all(key in head[-1] for key in ("uuid", "parentUuid", "sessionId"))


def sources(notes: ImportLog, head: list[Json]) -> Iterator[Source]:
    first = head[-1]
    owner = identifier(first["sessionId"]) or notes.path.stem
    if first.get("isSidechain") and (first.get("agentId") or notes.path.name.startswith("agent-")):
        agent = identifier(first.get("agentId")) or notes.path.stem.removeprefix("agent-")
        yield _subagent(notes, owner, agent, notes.records)
        return
    session_id = _session_id(notes, owner)
    inline: dict[str, list[tuple[int, Json]]] = defaultdict(list)

    def play(writer: Writer) -> None:
        inline.clear()
        Parser(writer).play(_parents_first(_main_chain(notes.records(), inline)))

    yield transcript(notes, session_id, SOURCE, "anthropic", play)
    for agent, records in inline.items():
        yield _subagent(notes, session_id, agent, records.__iter__)


def _subagent(notes: ImportLog, parent: str, agent: str, records: Callable[[], Records]) -> Source:
    def play(writer: Writer) -> None:
        writer.profile["parent"] = parent
        Parser(writer).play(_parents_first(records()))

    # An agent's id is short, and unique only within its session.
    return transcript(notes, f"agent-{agent}@{parent[:8]}", SOURCE, "anthropic", play)


def _session_id(notes: ImportLog, first: str) -> str:
    """A resumed session begins with records that carry its predecessor's id."""
    stem = notes.path.name.partition(".")[0]
    if stem == first or _UUID.fullmatch(stem):
        return stem
    last = first
    with files.opened(notes.path) as stream:
        for _, line in jsonl.lines(stream):
            if match := _SESSION_ID.search(line, 0, 1024) or _SESSION_ID.search(line[-1024:]):
                last = match[1]
            if last == stem:
                break
    return last


def _main_chain(records: Records, inline: dict[str, list[tuple[int, Json]]]) -> Records:
    """Old versions wrote sub-agents into the same file. This sets them aside, by agent."""
    agents: dict[str | None, str] = {}
    agent = ""
    for line, record in records:
        uuid = identifier(record.get("uuid"))
        if record.get("isSidechain") and uuid:
            parent = identifier(record.get("parentUuid"))
            inherited = agents.get(parent, agent) if parent else None
            agent = agents[uuid] = identifier(record.get("agentId")) or inherited or uuid[:8]
            inline[agent].append((line, record))
        else:
            yield line, record


def _parents_first(records: Records) -> Records:
    """A record can be written shortly before its parent."""
    window: dict[object, tuple[int, Json]] = {}

    def oldest() -> tuple[int, Json]:
        key, visited = next(iter(window)), set()
        while (link := _link_of(window[key][1])) in window and link not in visited:
            visited.add(key)
            key = link
        return window.pop(key)

    for line, record in records:
        uuid = identifier(record.get("uuid"))
        window[uuid if uuid and uuid not in window else object()] = (line, record)
        if len(window) > _LOOKAHEAD:
            yield oldest()
    while window:
        yield oldest()


def _link_of(record: Json) -> str | None:
    link = record.get("parentUuid") or record.get("logicalParentUuid")
    return link if type(link) is str else None
