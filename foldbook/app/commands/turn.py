"""A turn: appending messages, or syncing a whole history."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

from foldbook.app.arguments import check_count, checked_name
from foldbook.app.commands import stored_sync
from foldbook.app.commands.foreign_summaries import adopt_copies, hide_summary_copies
from foldbook.app.commands.sync_cache import NewHistory, SyncCache, message_list, read_message
from foldbook.app.context import SessionContext
from foldbook.app.view import View
from foldbook.domain import messages as message_rules
from foldbook.domain import thinking
from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.errors import DialectMismatch, InvalidInput, UnknownSession
from foldbook.domain.ids import Ref
from foldbook.domain.settings import configure
from foldbook.domain.sync.history import Changes
from foldbook.domain.sync.history import sync as sync_history
from foldbook.domain.sync.restore import same_message
from foldbook.domain.values import Block, Message, MessageFacts
from foldbook.formats.body import Body
from foldbook.formats.cache_markers import markers_in
from foldbook.formats.dialects import PLAIN, Dialect, named
from foldbook.formats.fingerprint import fingerprint_of
from foldbook.formats.labels import strip_label
from foldbook.formats.message import ParsedMessage, read
from foldbook.formats.summaries import is_copy
from foldbook.formats.text import plain_text
from foldbook.formats.tokens import TokenCounter
from foldbook.store.last_sync import LastSync, Moment
from foldbook.store.open_session import OpenSession
from foldbook.store.unit_of_work import UnitOfWork

_LONGEST_KEY = 1024


class Turns:
    """Messages are read before the session is locked, so that other writers wait less."""

    def __init__(self, context: SessionContext, dialect: Dialect) -> None:
        self._context = context
        self._counter = context.counter
        self.dialect = dialect

    def append(
        self,
        messages: object,
        *,
        labels: bool,
        system: object,
        key: str | None = None,
        before: Callable[[UnitOfWork], None] | None = None,
    ) -> View:
        """`before` runs first, in the same transaction."""
        parsed_messages = [
            read_message(i, m, self.dialect) for i, m in enumerate(message_list(messages))
        ]

        digest = None if key is None else Body.of(checked_name("a key", key, _LONGEST_KEY)).digest

        def act(work: UnitOfWork) -> Changes:
            if before:
                before(work)
            dialect = self._agree_on_dialect(work, enumerate(parsed_messages))
            agreed = [_in_dialect(dialect, parsed) for parsed in parsed_messages]
            if digest:
                facts = [parsed.facts for parsed in agreed]
                if earlier := message_rules.appended_before(work.session, facts, digest):
                    return Changes(earlier)
            incoming = [work.keep_message(parsed, self._counter) for parsed in agreed]
            recorded = work.run(message_rules.append(work.session, incoming, digest))
            adopt_copies(work, parsed_messages, recorded, self._counter)
            hide_summary_copies(work, recorded)
            return Changes(recorded)

        return self._take(act, labels, system)

    def sync(
        self,
        messages: object,
        *,
        replace: bool,
        labels: bool,
        system: object,
        summary_at: int | None = None,
    ) -> View:
        sent = message_list(messages)
        _check_summary_at(summary_at, len(sent))
        settled = stored_sync.settled_stretches(sent)
        with self._borrowed_cache() as cache:
            last = self._last_sync() if settled and not cache.facts else None
            recognised = stored_sync.recognise(cache, sent, last, self.dialect) if last else 0
            history = NewHistory(sent, cache, self.dialect, recognised)
            is_to_be_stored = settled != cache.stretches_stored
            moment = None

            def act(work: UnitOfWork) -> Changes:
                nonlocal moment
                changes, moment = self._sync(work, history, cache, replace, summary_at)
                if moment and is_to_be_stored:
                    stored_sync.store(work.opened, cache, last)
                return changes

            history.swap_tails()
            try:
                if is_to_be_stored:
                    stored_sync.extend_digests(cache, sent, settled)
                view = self._take(act, labels, system)
            except BaseException:
                history.swap_tails()
                raise
            cache.moment, cache.stretches_stored = moment, settled
            return view

    def _last_sync(self) -> LastSync | None:
        def ask(opened: OpenSession) -> LastSync | None:
            if self.dialect is PLAIN:
                self.dialect = opened.content.dialect
            return stored_sync.last_sync(opened) if self.dialect is opened.content.dialect else None

        try:
            return self._context.repository.query(self._context.id, ask)
        except UnknownSession:
            return None

    @contextmanager
    def _borrowed_cache(self) -> Iterator[SyncCache]:
        """Takes it out of the session's entry, so that a thread that syncs meanwhile has none."""
        repository, session_id = self._context.repository, self._context.id
        entry = repository.cache_entry(session_id)
        with entry.lock:
            last, entry.last_history, entry.was_synced = entry.last_history, None, True
        cache = last if isinstance(last, SyncCache) else SyncCache()
        try:
            yield cache
        finally:
            with entry.lock:
                entry.last_history = cache
                repository.cache.measure(session_id, entry)

    def _take(self, act: Callable[[UnitOfWork], Changes], labels: bool, system: object) -> View:
        instructions = None if system is None else Body.of(system)

        def turn(work: UnitOfWork) -> View:
            changes = act(work)
            if changes.recorded and not work.new_events:  # a retry
                return View(work.opened, labels=labels, changes=changes)
            if work.session.profile.is_for_anthropic:
                work.run(thinking.check_answered_folds(work.session, changes.recorded))
            if instructions:
                _set_system(work, instructions)
            work.finish()  # a resent secret is redacted here, before the view can show it
            return View(work.opened, labels=labels, changes=changes)

        return self._context.command(turn)

    def _sync(
        self,
        work: UnitOfWork,
        history: NewHistory,
        cache: SyncCache,
        replace: bool,
        summary_at: int | None,
    ) -> tuple[Changes, Moment | None]:
        """Also gives the moment, if the conversation is now the history, message for message."""
        known = history.shared
        if not work.opened.has_only_grown_since(cache.moment):
            known = 0
            history.read_the_rest()
        self._agree_on_dialect(work, sorted(history.parsed_messages.items()))
        sent = _SentHistory(work, history, cache, self._counter)
        changes = work.run(
            sync_history(work.session, sent, known=known, replace=replace, summary_at=summary_at)
        )
        adopt_copies(work, sent.kept, changes.recorded, self._counter)
        hide_summary_copies(work, changes.recorded + changes.restored)
        if not changes.recorded:
            work.opened.moved_markers = (changes.cache_markers or (), work.session.last_number)
        is_equal = len(history) == work.session.live_count and not sent.summaries
        return changes, work.opened.moment if is_equal else None

    def _agree_on_dialect(
        self, work: UnitOfWork, parsed_messages: Iterable[tuple[int, ParsedMessage]]
    ) -> Dialect:
        stored = work.session.profile.dialect
        dialect = self.dialect if self.dialect is not PLAIN else named(stored)
        for index, parsed in parsed_messages:
            if parsed.dialect is not dialect and parsed.dialect is not PLAIN:
                if dialect is not PLAIN:
                    found, subject = parsed.dialect.name, f"message {index + 1}"
                    raise DialectMismatch(work.session.id, dialect.name, found, subject)
                dialect = parsed.dialect
        name = None if dialect is PLAIN else dialect.name
        if name != stored or not work.session.version:
            work.run(configure(work.session, dialect=name))
        if stored:
            self.dialect = dialect
        return dialect


class _SentHistory:
    """A history as the sync rule needs it: the domain's History protocol."""

    def __init__(
        self, work: UnitOfWork, history: NewHistory, cache: SyncCache, counter: TokenCounter | None
    ) -> None:
        self.facts = history
        self.summaries = _own_summaries(work, cache.marked)
        self.headed = [n for n, parsed in cache.marked.items() if parsed.summary_of]
        self.cache_markers = [
            (position, marker)
            for position, parsed in sorted(cache.marked.items())
            if parsed.body.count_markers()
            for marker in markers_in(parsed.body.value())
        ]
        self.kept: list[ParsedMessage] = []
        self._work = work
        self._history = history
        self._counter = counter

    def keep(self, position: int, leaving: Collection[Ref]) -> MessageFacts:
        parsed = _unlabelled(self._work.session, self._history.parsed(position), leaving)
        parsed = _in_dialect(self._work.opened.content.dialect, parsed)
        self.kept.append(parsed)
        return self._work.keep_message(parsed, self._counter)

    def without_thinking(self, message: Message) -> str:
        return self._work.opened.content.without_thinking(message) or message.fingerprint


def _check_summary_at(index: int | None, length: int) -> None:
    check_count("summary_at", index, optional=True)
    if index is not None and index >= length:
        raise InvalidInput(f"summary_at is {index}, past the end of a history of {length}.")


def _in_dialect(dialect: Dialect, parsed: ParsedMessage) -> ParsedMessage:
    """A message may have been read before it was known which dialect the session speaks."""
    return parsed if parsed.dialect is dialect else read(parsed.body.value(), dialect)


def _unlabelled(
    session: SessionAggregate, parsed: ParsedMessage, leaving: Collection[Ref]
) -> ParsedMessage:
    """Takes off a label that we put on. One that a model or a person wrote is their text."""

    def is_ours(ref: Ref) -> bool:
        if ref in leaving:  # this is its edit
            return True
        number = session.index.number_of(ref)
        labelled = session.index.messages([number] if number else [])
        return any(same_message(session, message, parsed.facts) for message in labelled)

    if b"[ref:m" in parsed.body.raw and strip_label(value := parsed.body.value(), is_ours):
        return read(value, parsed.dialect)
    return parsed


def _set_system(work: UnitOfWork, system: Body) -> None:
    # A host that stores what we gave it sends back the redacted form.
    current = work.session.profile.system or ""
    if system.digest not in (current, work.session.redactions.get(current)):
        words = fingerprint_of(system.value())
        work.run(configure(work.session, system=work.keep(system, words), system_fingerprint=words))


def _own_summaries(
    work: UnitOfWork, parsed_messages: Mapping[int, ParsedMessage]
) -> dict[int, Block]:
    """The positions that hold the session's own summaries. A second copy is a quotation."""
    first_copies: dict[str, tuple[int, Block]] = {}
    for index in sorted(parsed_messages):
        if block := _own_summary(work, parsed_messages[index]):
            first_copies.setdefault(block.id, (index, block))
    return dict(first_copies.values())


def _own_summary(work: UnitOfWork, parsed: ParsedMessage) -> Block | None:
    """The block, in whatever state, if this is the summary that the view showed for it."""
    session = work.session
    record = session.index.block(parsed.summary_of) if parsed.summary_of else None
    if not record or not record.block.summary or record.block.kind == "host":
        return None
    if parsed.facts.role == "assistant" and record.block.role != "assistant":
        return None  # a reply that quotes it
    ours, theirs = record.block.summary.fingerprint, parsed.facts.fingerprint
    if session.identity(ours) == session.identity(theirs):
        return record.block
    text = plain_text(parsed.body.value(), parsed.dialect)  # a host may trim white space
    return record.block if is_copy(text, *work.opened.content.texts_of([record.block])) else None
