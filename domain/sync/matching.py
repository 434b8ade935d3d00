"""Pairs the messages of a host's history with those of the conversation.

`old` is the conversation in reading order, with a block in place of its messages wherever the
history has that block's summary. A Match is `(start in old, start in the history, length)`.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import takewhile

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.continuity import COINCIDENTAL_MESSAGES, COMMONPLACE_TOKENS
from foldbook.domain.positions import runs
from foldbook.domain.sync.alignment import Keys, Match, align, prefer_truncation, shared_prefix
from foldbook.domain.sync.restore import same_message
from foldbook.domain.values import SYSTEM_ROLES, Block, Item, Message, MessageFacts, place_of

LONGEST_SLIDE = 8


def match(
    session: SessionAggregate,
    old: Sequence[Item],
    incoming: Sequence[MessageFacts],
    summaries: Mapping[int, Block],
    *,
    may_have_slid: bool = True,
) -> list[Match]:
    """The stretches that are the same on both sides. A window that has slid has a new start."""
    sent_ids = {facts.host_id for facts in incoming} - {None}
    old_keys, new_keys = _keys(session, old, incoming, sent_ids)
    # System prompts change often, and must not cost the rest its common start.
    lead = leading_system(old)
    if lead != leading_system(incoming):
        lead = min(lead, shared_prefix(old_keys, new_keys))
    matches = align(old_keys[:lead], new_keys[:lead])
    pairs = _summary_pairs(old, summaries)
    matches += _match_between_summaries(old_keys, new_keys, lead, pairs, may_have_slid)
    _slide_to_turns(old, old_keys, matches)
    if not sent_ids and not session.erasures:
        return matches
    # Equal keys were not enough: two messages may have other ids, or have been erased alike.
    return [
        (i + k, j + k, 1)
        for i, j, length in matches
        for k, item in enumerate(old[i : i + length])
        if isinstance(item, Block) or same_message(session, item, incoming[j + k])
    ]


def without_a_scrap(
    session: SessionAggregate, old: Sequence[Item], matches: list[Match], *, is_compacted: bool
) -> list[Match]:
    """Keeps only the system prompts matched, if the rest is no more than a shared greeting."""
    lead = leading_system(old)
    keeps_the_newest = any(i + length == len(old) for i, _, length in matches[-1:])
    if (is_compacted and keeps_the_newest) or not _is_a_scrap(session, old, matches, lead):
        return matches
    return [(i, j, min(length, lead - i)) for i, j, length in matches if i < lead]


def rewritten(
    old: Sequence[Item], incoming: Sequence[MessageFacts], *, at_the_start: bool
) -> Iterator[tuple[int, int]]:
    """In a stretch that differs, pairs tool results and system prompts with their new forms."""
    lost_calls = {call for item in old if isinstance(item, Message) for call, _ in item.calls}
    old_keys = [_result_key(item, lost_calls) for item in old]
    new_keys = [_result_key(facts, lost_calls) for facts in incoming]
    if at_the_start:
        for k in range(min(leading_system(old), leading_system(incoming))):
            old_keys[k] = new_keys[k] = k
    for i, j, length in align(old_keys, new_keys):
        yield from ((i + k, j + k) for k in range(length))


def leading_system(items: Sequence[Item | MessageFacts]) -> int:
    return len(list(takewhile(is_system, items)))


def is_system(item: Item | MessageFacts) -> bool:
    return not isinstance(item, Block) and item.role in SYSTEM_ROLES


def _keys(
    session: SessionAggregate,
    old: Sequence[Item],
    incoming: Sequence[MessageFacts],
    sent_ids: set[str | None],
) -> tuple[Keys, Keys]:
    # An id tells equal messages apart, but a host that drops ids has only repackaged them.
    shared_ids = sent_ids and sent_ids & {m.host_id for m in old if isinstance(m, Message)}

    def key(message: Message | MessageFacts) -> Hashable:
        fingerprint = session.identity(message.fingerprint)
        return (message.host_id, fingerprint) if message.host_id in shared_ids else fingerprint

    old_keys = [item.id if isinstance(item, Block) else key(item) for item in old]
    return old_keys, list(map(key, incoming))


def _match_between_summaries(
    old_keys: Keys,
    new_keys: Keys,
    start: int,
    summaries: list[tuple[int, int]],
    may_have_slid: bool,
) -> list[Match]:
    """Nothing can match across a summary, which is better evidence than any message."""
    matches: list[Match] = []
    done_old = done_new = start
    for i, j in [*summaries, (len(old_keys), len(new_keys))]:
        ours, theirs = old_keys[done_old:i], new_keys[done_new:j]
        found = align(ours, theirs)
        if may_have_slid and not summaries:
            found = prefer_truncation(ours, theirs, found)
        matches += [(done_old + a, done_new + b, length) for a, b, length in found]
        if i < len(old_keys):
            matches.append((i, j, 1))
        done_old, done_new = i + 1, j + 1
    return matches


def _summary_pairs(old: Sequence[Item], summaries: Mapping[int, Block]) -> list[tuple[int, int]]:
    if not summaries:
        return []
    ours = [(i, item.id) for i, item in enumerate(old) if isinstance(item, Block)]
    theirs = sorted((j, block.id) for j, block in summaries.items())
    matches = align([name for _, name in ours], [name for _, name in theirs])
    return [(ours[a + k][0], theirs[b + k][0]) for a, b, length in matches for k in range(length)]


def _slide_to_turns(old: Sequence[Item], keys: Keys, matches: list[Match]) -> None:
    """Where equal messages leave it open what a host removed, takes it to be whole turns.

    From `go A go B` to `go B`, either `A go` or `go A` has gone. The second is a turn.
    """
    for index in range(len(matches) - 1):
        (i, j, length), (next_i, next_j, next_length) = matches[index : index + 2]
        start = i + length
        if j + length != next_j or start == next_i:
            continue
        for shift in range(min(length, LONGEST_SLIDE)):
            if old[start - shift].role == "user":
                matches[index] = (i, j, length - shift)
                matches[index + 1] = (next_i - shift, next_j - shift, next_length + shift)
                break
            if keys[start - shift - 1] != keys[next_i - shift - 1]:
                break


def _is_a_scrap(
    session: SessionAggregate, old: Sequence[Item], matches: list[Match], lead: int
) -> bool:
    """Whether all that the two share could be chance. A rewind keeps the opening, so is none."""
    if any(i <= lead < i + length for i, _, length in matches):
        return False
    talk = runs.of(place_of(item) for item in old if not is_system(item))
    matched = runs.of(place_of(item) for i, _, length in matches for item in old[i : i + length])
    shared = runs.intersection(matched, talk)
    count = runs.count(shared)
    if not count:
        return False
    for block in session.shown_blocks:
        if block.hides and not runs.difference(shared, block.covers):
            size = runs.count(runs.intersection(block.covers, talk))
            if count < size and (count <= COINCIDENTAL_MESSAGES or 2 * count < size):
                return True
    is_little = count <= COINCIDENTAL_MESSAGES and 2 * count < runs.count(talk)
    return is_little and not _goes_on_from_the_end(old, matches[-1], lead)


def _goes_on_from_the_end(old: Sequence[Item], last: Match, lead: int) -> bool:
    """Whether a history that keeps only a message or two is what truncation or compaction left."""
    i, j, length = last
    if i + length < len(old):
        return False
    if len(old) - lead <= 2 * COINCIDENTAL_MESSAGES:
        return True  # so short a conversation has little more to keep
    new_ahead = j - lead - max(0, lead - i)
    if new_ahead > 0:
        return new_ahead <= COINCIDENTAL_MESSAGES  # the host's summary, and perhaps a reply to that
    return any(item.tokens > COMMONPLACE_TOKENS for item in old[max(i, lead) :])


def _result_key(item: Item | MessageFacts, lost_calls: set[str]) -> Hashable:
    """Equal for two results of one call that is still there. Other keys never match."""
    if isinstance(item, Block) or item.kind not in ("result", "failure"):
        return object()
    return (item.kind, item.answers) if lost_calls.isdisjoint(item.answers) else object()
