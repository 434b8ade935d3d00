"""Keeps a story in step with the list of messages that Gemini CLI holds."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

from foldbook.hosts.gemini_cli.folders import SavedOutputs
from foldbook.hosts.gemini_cli.turns import Turn, results_id
from foldbook.hosts.operations import Handle
from foldbook.hosts.story import Story


@dataclass(slots=True, eq=False)
class _Held:
    turn: Turn
    handle: Handle | None  # None for the summary and its stock reply, which a compaction shows
    is_sent_as_held: bool = True


class History:
    def __init__(self, story: Story, outputs: SavedOutputs) -> None:
        self._story = story
        self._outputs = outputs
        self._live: dict[str, _Held] = {}  # by id, in order
        self._keys: Counter[str] = Counter()
        self._summary: _Held | None = None
        self._waiting: _Held | None = None  # the reply whose calls have no results yet
        self._last_reply: _Held | None = None

    def turn(self, turn_id: str | None) -> Turn | None:
        return self._live[turn_id].turn if turn_id in self._live else None

    def turns(self) -> list[Turn]:
        return [held.turn for held in self._live.values()]

    def append(self, turn: Turn) -> None:
        if not self._is_awaited(turn):
            self.add_missing_results()
        if turn.id in self._live:
            self.update(turn)
            return
        self._story.at(turn.record.timestamp, turn.line)
        self._live[turn.id] = self._say(turn, None)

    def add_missing_results(self) -> None:
        if self._waiting and (results := self._waiting.turn.results()):
            self._live[results.id] = self._say(results, None)
        self._waiting = None

    def update(self, turn: Turn) -> None:
        held = self._live[turn.id]
        if held is self._last_reply and turn.record.tokens != held.turn.record.tokens:
            self._count(turn)
        self._change(held, turn)

    def rewind(self, turn_id: str | None) -> None:
        """Removes that message and all after it. To the host, an unknown id means all of them."""
        self.add_missing_results()
        gone = []
        while self._live:
            last_id, held = self._live.popitem()
            gone.append(held)
            if last_id == turn_id:
                break
        self._drop(gone)

    def replace(self, turns: list[Turn]) -> None:
        """The host now holds just these. A new summary among them makes that a compaction."""
        turns = list({turn.id: turn for turn in turns}.values())
        kept = self._originals_of(turns)
        staying = set(kept.values())
        gone = [held for held in self._live.values() if held not in staying]
        summary = _new_summary_in(turns, kept) if gone else None
        if summary is None:
            self._drop(gone)
        else:
            kept |= {turn.id: _Held(turn, None) for turn in summary}
        if self._waiting not in staying:
            self._waiting = None
        self._fill(turns, kept)
        if summary:
            self._compact(*summary)

    def _originals_of(self, turns: list[Turn]) -> dict[str, _Held]:
        """Finds each among the live messages, in order: by id, or else as a copy under a new id."""
        live, wanted = list(self._live.values()), {turn.id for turn in turns}
        positions = {turn_id: n for n, turn_id in enumerate(self._live)}
        leaving: dict[str, list[int]] = defaultdict(list)
        for turn_id, n in positions.items():
            if turn_id not in wanted:
                leaving[live[n].turn.identity()].append(n)
        originals, limit = {}, len(live)
        for turn in reversed(turns):
            candidates = [positions[turn.id]] if turn.id in positions else leaving[turn.identity()]
            while candidates and candidates[-1] >= limit:
                candidates.pop()
            if candidates:
                limit = candidates.pop()
                originals[turn.id] = live[limit]
        return originals

    def _fill(self, turns: list[Turn], kept: dict[str, _Held]) -> None:
        """Says what is new among `turns`, each ahead of the next message that was there already."""
        following = [
            kept[t.id].handle for t in reversed(turns) if t.id in kept and kept[t.id].handle
        ]
        self._live = {}
        for turn in turns:
            if held := kept.get(turn.id):
                self._change(held, turn)
                if held.handle:
                    following.pop()
            else:
                held = self._say(turn, following[-1] if following else None)
            self._live[turn.id] = held

    def _compact(self, summary: Turn, acknowledgement: Turn) -> None:
        self._summary = self._live[summary.id]
        live = list(self._live.values())
        ahead = [held.handle for held in live[: live.index(self._summary)] if held.handle]
        self._story.compact(
            summary.message(),
            [held.handle for held in live if held.handle],
            after=ahead[-1] if ahead else None,
            sent_as=[summary.message(), acknowledgement.message()],
        )

    def _drop(self, gone: list[_Held]) -> None:
        story = self._story
        if self._summary in gone:  # what it stood for goes with it
            visible = set(story.visible())
            story.show_compaction(None)
            story.drop(handle for handle in story.visible() if handle not in visible)
            self._summary = None
        story.drop(held.handle for held in gone if held.handle)

    def _is_awaited(self, turn: Turn) -> bool:
        calls = self._waiting.turn.ids_of("functionCall") if self._waiting else ()
        return not set(calls).isdisjoint(turn.ids_of("functionResponse"))

    def _key_for(self, turn: Turn) -> str:
        """Results have one key, whether they are read from their own record or from the reply's."""
        key = turn.id
        if self._waiting and self._is_awaited(turn):
            key, self._waiting = results_id(self._waiting.turn.record.id or ""), None
        self._keys[key] += 1
        return key if self._keys[key] == 1 else f"{key}#{self._keys[key]}"

    def _say(self, turn: Turn, before: Handle | None) -> _Held:
        story, key, injected = self._story, self._key_for(turn), turn.injected()
        is_request = turn.record.is_reply and before is None and key == turn.id
        if is_request:
            story.send(key, turn.record.model)
            self._count(turn)
        if command := turn.typed_command():
            typed = story.say(turn.message([{"text": command}]), f"{key}#typed", is_prompt=True)
            story.drop([typed], "removed")
        whole = self._outputs.restored(turn.parts)
        is_prompt = _is_from_the_person(turn) and len(injected) < len(turn.parts)
        handle = story.say(
            turn.message(whole), key, before=before, is_prompt=is_prompt, injected=injected
        )
        if whole != turn.parts:
            story.rewrite(handle, turn.message())
        held = _Held(turn, handle)
        self._leave_out_thoughts(held, handle)
        if is_request:
            self._last_reply = held
        if before is None and turn.ids_of("functionCall"):
            self._waiting = held
        return held

    def _count(self, turn: Turn) -> None:
        if turn.record.tokens:
            self._story.count(turn.record.tokens.usage())

    def _change(self, held: _Held, turn: Turn) -> None:
        """A copy that only lacks the thoughts, or has signatures, changes nothing."""
        old = held.turn
        record = old.record if turn.id != old.id else turn.record  # a copy's record says less
        held.turn = turn._replace(record=record)
        if held.handle and turn.parts != old.parts and turn.substance() != old.substance():
            self._story.rewrite(held.handle, turn.message())
            self._leave_out_thoughts(held, held.handle)

    def _leave_out_thoughts(self, held: _Held, handle: Handle) -> None:
        parts = held.turn.sent_parts()
        if not parts or len(parts) < len(held.turn.parts):
            self._story.send_as(handle, [held.turn.message(parts)] if parts else [])
            held.is_sent_as_held = False
        elif not held.is_sent_as_held:
            self._story.send_as(handle, None)
            held.is_sent_as_held = True


def _is_from_the_person(turn: Turn) -> bool:
    return turn.role == "user" and not turn.is_summary and not turn.ids_of("functionResponse")


def _new_summary_in(turns: list[Turn], kept: dict[str, _Held]) -> tuple[Turn, Turn] | None:
    """A compaction has no marker. Its summary is known by the stock reply that follows it."""
    for turn, following in pairwise(turns):
        if turn.role == "user" and following.is_acknowledgement and turn.id not in kept:
            return turn, following
    return None
