"""The sweep: judging which blocks another conversation produced, and excluding them."""

from collections.abc import Iterable, Mapping, Sequence

from foldbook.domain.aggregate import SessionAggregate
from foldbook.domain.blocks.lifecycle import overlapping_block
from foldbook.domain.continuity import Continuity
from foldbook.domain.errors import Refused
from foldbook.domain.events import (
    Decision,
    OrphansExcluded,
    OrphansRestored,
    SummaryCopiesHidden,
)
from foldbook.domain.ids import Version
from foldbook.domain.positions import runs
from foldbook.domain.positions.runs import Runs
from foldbook.domain.values import Block, Finding, Message, Verdict


def base_id(host_id: str) -> str:
    """An id without the suffix that names one part of a message."""
    cut = host_id.find("#")
    return host_id[:cut] if cut > 0 else host_id


def identify(message: Message) -> str:
    return base_id(message.host_id) if message.host_id else message.fingerprint


def is_majority(overlap: int, covered: int) -> bool:
    return overlap * 2 > covered


def is_suspect(block: Block) -> bool:
    """Whether the sweep has to look at a block. The others are native, and stay so."""
    return block.adopted or (block.kind == "unproven" and bool(block.source_message_ids))


def own_messages(session: SessionAggregate) -> list[Message]:
    """Every stored message, but for those that left along with another conversation."""
    others = Continuity(session).of_other_conversations
    return [m for m in session.all_messages() if m.body and not runs.contains(others, m.place)]


def is_own_summary(session: SessionAggregate, fingerprint: str) -> bool:
    """Whether the session wrote or inherited a summary that says this."""
    wanted = session.identity(fingerprint)
    own = (record.block for record in session.index.blocks() if not record.block.adopted)
    return any(b.summary and session.identity(b.summary.fingerprint) == wanted for b in own)


def judge(session: SessionAggregate, blocks: Sequence[Block]) -> list[Finding]:
    """The verdict on each block, against the messages that are or were this conversation's."""
    own: set[str] = set()
    ever_held: set[str] = set()
    if any(map(is_suspect, blocks)):
        own = set(map(identify, own_messages(session)))
        ever_held = {identify(message) for message in session.all_messages() if message.body}
    return [_judge(session, block, own, ever_held) for block in blocks]


def _judge(session: SessionAggregate, block: Block, own: set[str], ever_held: set[str]) -> Finding:
    claims = list(map(base_id, block.source_message_ids))
    covered, overlap = len(claims), sum(claim in own for claim in claims)
    verdict: Verdict
    if block.adopted and not _is_copy_of_own_summary(session, block):
        verdict, reason = "foreign", f"it was written in session {block.origin}"
    elif block.adopted or not is_suspect(block):
        covered = overlap = runs.count(block.covers)
        verdict, reason = "native", "it summarises this conversation"
    elif is_majority(overlap, covered):
        verdict, reason = "native", "most of its messages are in this session"
    elif overlap:
        verdict, reason = "doubtful", "only a few of its messages are in this session"
    elif block.ids_match_legacy_scheme:
        verdict = "doubtful"
        reason = "its ids fit this session under another id scheme, or its parent"
    elif not ever_held:
        verdict, reason = "unprovable", "the session has no transcript to compare it with"
    elif not session.profile.complete:
        verdict, reason = "unprovable", "the transcript has gaps that its messages could fill"
    elif not ever_held.isdisjoint(claims):
        verdict, reason = "doubtful", "its messages left with another conversation or branch"
    else:
        verdict, reason = "foreign", "none of its messages was ever in this session"
    return Finding(block=block.id, verdict=verdict, covered=covered, overlap=overlap, reason=reason)


def _is_copy_of_own_summary(session: SessionAggregate, block: Block) -> bool:
    """Format 1 could take a session's own summary for that of a fork which shares it."""
    return block.kind == "copy" and is_own_summary(
        session, session.message_at(block.anchor).fingerprint
    )


def examine(
    session: SessionAggregate, named: Sequence[str] = ()
) -> tuple[list[Finding], list[Finding]]:
    """The findings on a session, and those of them that a sweep would exclude."""
    chosen = {block.id: block for block in (session.record_of(name).block for name in named)}
    blocks = chosen.values() if named else session.blocks.values()
    findings = judge(session, [block for block in blocks if block.id not in session.excluded])
    for finding in findings:
        if named and finding.verdict == "native":
            raise Refused(f"{finding.block} is native: {finding.reason}. Deactivate it instead.")
    findings = [finding for finding in findings if finding.verdict != "native"]
    return findings, [finding for finding in findings if named or finding.verdict == "foreign"]


def exclude(findings: Sequence[Finding], copies: Mapping[str, Runs]) -> Decision[None]:
    if findings:
        yield OrphansExcluded(findings=tuple(findings), summary_copies=dict(copies))


def hide_copies(summary_copies: Mapping[str, Runs]) -> Decision[None]:
    """Takes messages out of the view that have come since a sweep, and repeat its summaries."""
    if summary_copies:
        yield SummaryCopiesHidden(summary_copies=dict(summary_copies))


def unsweep(session: SessionAggregate, names: Sequence[str] = ()) -> Decision[list[str]]:
    """Restores the named blocks, or else what is left of the last sweep."""
    sweeps = session.index.last_sweeps()
    swept_at = {block_id: sweeps[block_id] for block_id in sorted(session.excluded)}
    wanted = [session.record_of(name).block.id for name in names]
    if not names:
        wanted = [b for b, version in swept_at.items() if version == max(swept_at.values())]
    restored: list[str] = []
    # One event for each sweep, so that each can name the version that it compensates.
    for version in sorted({swept_at[block_id] for block_id in wanted if block_id in swept_at}):
        blocks = [block_id for block_id in wanted if swept_at.get(block_id) == version]
        restored += yield from restore(session, blocks, version)
    return restored


def restore(
    session: SessionAggregate, names: Iterable[str], undoes: Version | None
) -> Decision[list[str]]:
    blocks = {block.id: block for block in (session.record_of(name).block for name in names)}
    swept = [block for block in blocks.values() if block.id in session.excluded]
    for block in swept:
        if block.id in session.blocks and (other := overlapping_block(session, block)):
            raise Refused(f"{block.id} cannot be restored: {other.id} is in its way.")
    if swept:
        yield OrphansRestored(block_ids=tuple(block.id for block in swept), undoes=undoes)
    return [block.id for block in swept]
