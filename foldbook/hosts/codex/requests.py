"""Works out where the model was called, and which token counts belong to each call.

A rollout has no record of a request. It has the items of the reply, and then the counts:

    prompt, [request] reasoning, call, usage record, output, token_count, [request] message, ...
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from foldbook.formats.fingerprint import fingerprint
from foldbook.hosts.codex.authors import is_from_model, is_review_report
from foldbook.hosts.codex.records import Item, ItemMetadata, TokenCount, Tokens, UsageRecord
from foldbook.hosts.operations import Json
from foldbook.hosts.story import Story


class _Unclaimed(NamedTuple):
    """Counts with no reply before them. The records that follow show what they are for."""

    tokens: Tokens
    record: UsageRecord | None  # None for those of a token_count event


class Requests:
    def __init__(self, story: Story, prepare: Callable[[Json | None], None]) -> None:
        """`prepare` runs just before each request is sent, with a memo if a reply follows."""
        self._story = story
        self._prepare = prepare
        self._model: str | None = None
        self._is_replying = False  # whether the model's next item belongs to the last request
        self._awaits_count = False
        self._sampled_through: int | None = None
        self._unclaimed: _Unclaimed | None = None
        self._last_event: TokenCount | None = None
        self._last_recorded: Tokens | None = None
        if story.past:
            self._take_up(story.past.memo)

    def _memo(self) -> Json:
        event, unclaimed = self._last_event, self._unclaimed
        return {
            "model": self._model,
            "event": event and {"last": _plain(event.last), "total": _plain(event.total)},
            "recorded": _plain(self._last_recorded),
            "unclaimed": unclaimed and _plain(unclaimed.tokens),
        }

    def _take_up(self, memo: Json) -> None:
        self._model = memo["model"]
        if event := memo["event"]:
            info = {"last_token_usage": event["last"], "total_token_usage": event["total"]}
            self._last_event = TokenCount.model_validate({"info": info})
        if memo["recorded"]:
            self._last_recorded = Tokens.model_validate(memo["recorded"])
        if memo["unclaimed"]:
            self._unclaimed = _Unclaimed(Tokens.model_validate(memo["unclaimed"]), None)

    def begin_turn(self, model: str | None = None) -> None:
        self._send_unanswered()
        self._model = model or self._model
        self._is_replying = self._awaits_count = False
        self._sampled_through = None

    def before_item(self, item: Item, body: Json, metadata: ItemMetadata) -> None:
        if metadata.is_inherited:
            return
        if not is_from_model(item):
            self._send_unanswered()
            self._is_replying = is_review_report(item, body)
            if self._is_replying:
                self._sampled_through = None
        elif self._opens_reply(metadata.sampled_through_sequence):
            self._open_reply(item.id or fingerprint(body))
            self._sampled_through = metadata.sampled_through_sequence

    def before_compaction(self, *, by_server: bool) -> None:
        """A summary that the server made is no item, so only its counts show the request."""
        if self._unclaimed:
            self._send_unclaimed(
                self._unclaimed, [{"type": "compaction_trigger"}] if by_server else []
            )
        self.begin_turn()

    def take_usage_record(self, record: UsageRecord) -> None:
        if record.usage and record.usage.input_tokens is not None:
            self._last_recorded = record.usage
            self._count(record.usage, record)

    def take_token_count(self, event: TokenCount) -> None:
        """This event is for the display. It also repeats old counts, and has estimates."""
        if not event.last or not event.last.input_tokens:
            return
        previous, self._last_event = self._last_event, event
        is_repeat = event == previous or (
            event.total and previous and event.total == previous.total
        )
        recorded, self._last_recorded = self._last_recorded, None
        if not is_repeat and event.last != recorded:
            self._count(event.last, None)

    def _opens_reply(self, sampled_through: int | None) -> bool:
        if sampled_through is None or self._sampled_through is None:
            return not self._is_replying
        return sampled_through != self._sampled_through

    def _open_reply(self, name: str) -> None:
        # Some versions wrote the token_count event ahead of the reply's items.
        self._send_unanswered(keep_event=True)
        self._send(name, self._model, memo=self._memo())
        if self._unclaimed:
            self._story.count(self._unclaimed.tokens.as_usage())
            self._unclaimed = None
        self._is_replying = self._awaits_count = True

    def _count(self, tokens: Tokens, record: UsageRecord | None) -> None:
        if self._awaits_count:
            self._story.count(tokens.as_usage())
        else:
            self._send_unanswered()
            self._unclaimed = _Unclaimed(tokens, record)
        self._is_replying = self._awaits_count = False

    def _send_unanswered(self, *, keep_event: bool = False) -> None:
        """A usage record proves a request even if the reply was empty. An event does not."""
        if self._unclaimed and self._unclaimed.record:
            self._send_unclaimed(self._unclaimed)
        elif not keep_event:
            self._unclaimed = None

    def _send_unclaimed(self, unclaimed: _Unclaimed, behind: Sequence[Json] = ()) -> None:
        record = unclaimed.record or UsageRecord()
        name = record.response_id or f"{unclaimed.tokens.input_tokens} tokens"
        self._send(name, record.model or self._model, behind)
        self._story.count(unclaimed.tokens.as_usage())
        self._unclaimed = None

    def _send(
        self, name: str, model: str | None, behind: Sequence[Json] = (), memo: Json | None = None
    ) -> None:
        self._prepare(memo)
        # A request's number would not do as its key: a revert uses the numbers again.
        count = self._story.past.names.occurrence(f"request {name}")
        self._story.send(f"{name}-{count}", model, behind=behind)


def _plain(tokens: Tokens | None) -> Json | None:
    return dict(vars(tokens)) if tokens else None
