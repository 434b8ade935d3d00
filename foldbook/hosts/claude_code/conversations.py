"""Which conversations a file holds, and what they are called."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from foldbook.formats.dialects.base import Json
from foldbook.hosts.claude_code.parser import Parser
from foldbook.hosts.claude_code.recognition import is_linked
from foldbook.hosts.host import ORIGIN_FIELD, SourceFile, Transcript, identifier, is_uuid
from foldbook.hosts.past import start_again
from foldbook.hosts.story import Story

Records = Iterable[tuple[int, Json]]

_LOOKAHEAD = 64


def transcripts(file: SourceFile) -> Iterator[Transcript]:
    first: Json = next((record for _, record in file.records() if is_linked(record)), {})
    owner = identifier(first.get("sessionId")) or file.path.stem
    if first.get("isSidechain") and (first.get("agentId") or file.path.name.startswith("agent-")):
        agent = identifier(first.get("agentId")) or file.path.stem.removeprefix("agent-")
        yield Transcript(
            _agent_id(agent, owner),
            lambda story: _tell(file, file.records(story.past.line), owner, story),
        )
        return
    session_id = _session_id(file, owner)
    inline: dict[str, list[tuple[int, Json]]] = defaultdict(list)
    origin = identifier(first.get(ORIGIN_FIELD))
    yield Transcript(session_id, partial(_tell_main_chain, file, inline, origin))
    for agent, records in inline.items():
        yield Transcript(
            _agent_id(agent, session_id), partial(_tell_aside, file, records, session_id)
        )


def _tell_main_chain(
    file: SourceFile, inline: dict[str, list[tuple[int, Json]]], origin: str | None, story: Story
) -> None:
    if origin:
        story.describe(parent=origin, is_branch=True)
    _tell(file, _main_chain(file.records(story.past.line), inline), None, story)
    if inline:  # only a pass over the whole file finds all of their records
        story.unmark()
        if story.past:
            start_again()


def _tell_aside(file: SourceFile, records: Records, parent: str, story: Story) -> None:
    _tell(file, records, parent, story)
    story.unmark()


def _tell(file: SourceFile, records: Records, parent: str | None, story: Story) -> None:
    story.describe(parent=parent)
    parser = Parser(story, file)
    for line, record in _parents_first(records):
        parser.take(line, record)
    parser.finish()


def _agent_id(agent: str, parent: str) -> str:
    """An agent's own id is short, and unique only within its session."""
    return f"agent-{agent}@{parent[:8]}"


def _session_id(file: SourceFile, first: str) -> str:
    """A resumed session begins with records that carry its predecessor's id."""
    stem = file.path.name.partition(".")[0]
    if stem == first or is_uuid(stem):
        return stem
    return _last_id(file.last_records()) or _last_id(r for _, r in file.records()) or first


def _last_id(records: Iterable[Json]) -> str | None:
    last = None
    for record in records:
        last = identifier(record.get("sessionId")) or last
    return last


def _main_chain(records: Records, inline: dict[str, list[tuple[int, Json]]]) -> Records:
    """Old versions wrote sub-agents into the same file. This sets them aside, by agent."""
    inline.clear()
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
