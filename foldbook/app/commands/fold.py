"""Folding one range or several."""

from collections.abc import Mapping, Sequence

from foldbook.app.arguments import When
from foldbook.app.queries.describe import block_info
from foldbook.app.queries.versions import version_for
from foldbook.app.results import FoldBatch, Folded, Range
from foldbook.domain.blocks import folds
from foldbook.domain.blocks.folds import WriteSummary
from foldbook.domain.blocks.ranges import foldable as foldable_stretches
from foldbook.domain.errors import InvalidInput, StaleRef
from foldbook.domain.refs import name_of
from foldbook.domain.values import Item, Summary
from foldbook.formats.body import Body
from foldbook.formats.message import as_summary, read_at
from foldbook.formats.summaries import summary_text
from foldbook.formats.tokens import TokenCounter
from foldbook.store.open_session import OpenSession
from foldbook.store.unit_of_work import UnitOfWork

SPARE_ENTRIES = 6  # the newest, which the model is most likely to need word for word


def summary_writer(
    work: UnitOfWork, text: str, topic: str | None, counter: TokenCounter | None
) -> WriteSummary:
    def write(block_id: str) -> Summary:
        dialect = work.opened.content.dialect
        message = dialect.user_message(summary_text(block_id, text, topic))
        parsed = read_at("the summary", message, dialect)
        work.keep(parsed.body)
        return as_summary(parsed, counter)

    return write


def fold(
    work: UnitOfWork, wanted: Range, seen_at: When | None, counter: TokenCounter | None
) -> Folded:
    if not isinstance(wanted.summary, str) or not wanted.summary.strip():
        raise InvalidInput(f"the summary of {wanted.start} to {wanted.end} is blank.")
    if not isinstance(wanted.topic, str | None):
        raise InvalidInput(f"the topic of {wanted.start} to {wanted.end} is not text.")
    topic = Body.of(wanted.topic) if wanted.topic else None
    seen = None if seen_at is None else work.at_version(version_for(work.opened, seen_at))
    write = summary_writer(work, wanted.summary, wanted.topic, counter)
    block, selection = work.run(
        folds.fold(
            work.session,
            wanted.start,
            wanted.end,
            write,
            topic=topic.digest if topic else None,
            seen=seen,
        )
    )
    if topic:
        work.keep(topic)
    return Folded(
        **vars(block_info(work.opened, block, selection.taken)),
        widened=list(map(name_of, selection.widened)),
        left_out=list(map(name_of, selection.left_out)),
        tokens_saved=sum(item.tokens for item in selection.taken) - block.tokens,
    )


def fold_many(
    work: UnitOfWork, ranges: Sequence[Range], seen_at: When | None, counter: TokenCounter | None
) -> FoldBatch:
    batch = FoldBatch()
    for wanted in ranges:
        try:
            batch.blocks.append(fold(work, wanted, seen_at, counter))
        except StaleRef as stale:
            if stale.reason == "unknown":
                raise
            batch.skipped.append(stale)
    return batch


def as_range(given: object) -> Range:
    """A Range, or its fields as a tuple or a dict."""
    try:
        if isinstance(given, Mapping):
            return Range(**given)
        return given if isinstance(given, Range) else Range(*given)  # type: ignore[misc]  # caught
    except TypeError:
        raise InvalidInput(f"a range is (start, end, summary), not {given!r:.60}.") from None


def range_over(items: Sequence[Item]) -> Range:
    tokens = sum(item.tokens for item in items)
    return Range(name_of(items[0]), name_of(items[-1]), tokens=tokens, entries=len(items))


def foldable(opened: OpenSession, *, spare: int, with_blocks: bool) -> list[Range]:
    stretches = foldable_stretches(opened.session, spare=spare, with_blocks=with_blocks)
    return list(map(range_over, stretches))
