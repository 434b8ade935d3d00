"""Tells what each request held: as the host recorded it, or else by the host's rules."""

from collections.abc import Callable
from itertools import groupby

from foldbook.formats.dialects.base import Json
from foldbook.hosts.claude_code import wording
from foldbook.hosts.claude_code.recorded import Found, Listing, Recorded
from foldbook.hosts.claude_code.rows import Attachment, Shape
from foldbook.hosts.claude_code.wording import Held
from foldbook.hosts.operations import Handle
from foldbook.hosts.past import start_again
from foldbook.hosts.story import Story

_ORDER_IN_A_TURN = ("result", "context", "talk", "system")
_AT_HAND = 4096  # messages

Mark = Callable[[Json, list[int]], None]  # is given a memo, and the lines to recall


def in_order_sent(turn: list[Held]) -> list[Held]:
    """Orders what stands between two replies. Attachments are not sent where they were written."""
    return sorted(turn, key=lambda held: _ORDER_IN_A_TURN.index(held.kind))


class Requests:
    """Every message is said through this, so that a request costs only what is new in it."""

    def __init__(self, story: Story, recorded: Recorded) -> None:
        self.held: dict[Handle, Held] = {}
        self._story = story
        self._recorded = recorded
        self._new: list[Handle] | None = []  # since the last request. None: look at everything.
        self._sent_as: dict[Handle, list[Json]] = {}
        self._model: str | None = story.past.memo.get("model")
        self._has_thinking = bool(story.past.memo.get("has_thinking"))  # in any reply so far
        self._was_listed = bool(story.past.memo.get("is_listed"))  # the last request
        self._is_past_listed = self._was_listed
        self._is_listing_stale = False  # whether a message has changed since that request
        self._thinking_from = 0  # replies up to this handle have lost their thinking
        self._prefix: str | None = None
        self._snapshot = Shape()
        self._snapshot_lines: dict[str, int] = {}  # where each of its pieces is from
        self._told_shape = Shape()

    def say(
        self, held: Held, key: str | None, before: Handle | None = None, full: Json | None = None
    ) -> Handle:
        """`full` is the message with the output that the host has saved aside."""
        handle = held.handle = self._story.say(
            full or held.message,
            key,
            before=before,
            is_prompt=held.is_prompt,
            injected=held.injected,
        )
        if full:
            self._story.rewrite(handle, held.message)
        self.held[handle] = held
        self._recorded.offer(held)
        # Recorded requests name their messages again and again, so those stay at hand.
        if not self._recorded.has_requests and (old := self.held.get(Handle(handle - _AT_HAND))):
            old.pack()
        if self._new is None or (before and before not in self._new):
            self.review()
        else:
            self._new.insert(self._new.index(before) if before else len(self._new), handle)
        return handle

    def rewrite(self, handle: Handle, message: Json) -> None:
        held = self.held[handle]
        held.stored = message
        self._is_listing_stale = True
        self._story.rewrite(handle, message)
        self._recorded.offer(held)
        if handle in self._sent_as:
            held.worded = None
            self.review()

    def review(self) -> None:
        """The conversation has changed elsewhere than at its end."""
        self._new = None

    def refuse_media(self, handle: Handle, call: str | None) -> None:
        held = self.held[handle]
        held.worded = [wording.without_media(message, call) for message in held.as_sent()]
        self.review()

    def note(self, attachment: Attachment, line: int) -> None:
        """Takes in an attachment that changes later requests, and is not itself sent."""
        if attachment.type == "thinking_stripped" and attachment.scope == "all":
            self._thinking_from = next(reversed(self.held), 0)
            self._revisit_thinking()
        elif attachment.type == "prompt_snapshot" and attachment.system_prompt:
            self._prefix = attachment.cli_prefix or self._prefix
            texts = (self._prefix, "\n\n".join(attachment.system_prompt))
            system = [{"type": "text", "text": text} for text in texts if text]
            tools = [tool.definition for tool in attachment.tools or ()]
            self._snapshot = Shape(system=system, tools=tools or self._snapshot.tools)
            pieces = {"system": system, "prefix": attachment.cli_prefix, "tools": tools}
            self._snapshot_lines |= {piece: line for piece, value in pieces.items() if value}

    def send(self, key: str, model: str | None, request_id: str | None, mark: Mark | None) -> None:
        shape = self._recorded.shape(request_id) or self._snapshot
        if shape is not self._told_shape and shape != self._told_shape:
            self._story.instruct(system=shape.system, tools=shape.tools)
        self._told_shape = shape
        if self._story.past and not self._is_past_listed and self._recorded.has(request_id):
            start_again()  # it names messages that are forgotten
        listing = self._recorded.listing(request_id)
        if not listing:
            if self._is_past_listed:
                self._story.revisit()
            self._arrange(model)
        if mark:
            memo = {
                "model": self._model,
                "is_listed": bool(listing),
                "has_thinking": self._has_thinking,
            }
            mark(
                memo,
                [*set(self._snapshot_lines.values()), *(self._recorded.lines() if listing else ())],
            )
        if listing:
            self._send_listed(key, model, listing)
        else:
            self._story.send(key, model)
        self._was_listed, self._is_listing_stale = bool(listing), False

    def _send_listed(self, key: str, model: str | None, listing: Listing) -> None:
        kept = listing.kept if self._was_listed else 0
        if self._is_listing_stale:
            kept = min(kept, listing.found.count(None))
        rest = [self._shortest(found or start_again()) for found in listing.found[kept:]]
        self._story.send_listed(key, model, rest, exact=True, kept=kept)
        self.review()

    def _shortest(self, found: Found) -> Json | Handle:
        held = found.held
        is_same = held and held.stored is found.message and held.handle not in self._sent_as
        return held.handle if held and held.handle and is_same else found.message

    def _arrange(self, model: str | None) -> None:
        if model and self._model and model != self._model:
            self._revisit_thinking()
        self._model = model or self._model
        handles = self._story.visible() if self._new is None else self._new
        self._new = []
        for is_reply, run in groupby(handles, lambda handle: self.held[handle].kind == "reply"):
            if is_reply:
                for handle in run:
                    self._send_as(handle, self._reply_as_sent(handle))
            else:
                self._arrange_turn(list(run))

    def _revisit_thinking(self) -> None:
        if self._has_thinking:
            self._story.revisit()
        self.review()

    def _reply_as_sent(self, handle: Handle) -> list[Json]:
        held = self.held[handle]
        bare = wording.without_thinking(held.message)
        self._has_thinking |= len(bare["content"]) < len(held.message["content"])
        if not bare["content"]:
            return []
        is_foreign = held.model and held.model != self._model
        return [bare if is_foreign or handle <= self._thinking_from else held.message]

    def _arrange_turn(self, handles: list[Handle]) -> None:
        """A message that must move is sent along with the next one that is in its place.

        With `prompt, context` written, nothing is sent for `prompt`, and both for `context`.
        """
        turn = in_order_sent([self.held[handle] for handle in handles])
        results = [held for held in turn if held.kind == "result"]
        reached: set[Handle | None] = set()
        done = 0
        for handle in handles:
            reached.add(handle)
            messages: list[Json] = []
            while done < len(turn) and turn[done].handle in reached:
                messages += turn[done].as_sent()
                done += 1
                if done == len(results):
                    messages += wording.after_results(results)
            self._send_as(handle, messages)

    def _send_as(self, handle: Handle, messages: list[Json]) -> None:
        if messages == [self.held[handle].message]:
            if self._sent_as.pop(handle, None) is not None:
                self._story.send_as(handle, None)
        elif messages != self._sent_as.get(handle):
            self._sent_as[handle] = messages
            self._story.send_as(handle, messages)
