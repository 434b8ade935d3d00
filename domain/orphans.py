"""The sweep: judging which blocks another conversation produced, and excluding them."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from foldbook.domain import runs
from foldbook.domain.errors import Refused
from foldbook.domain.events import BlockCommitted, Decision, OrphansExcluded, OrphansRestored
from foldbook.domain.folding import WriteSummary, next_block_id
from foldbook.domain.lifecycle import rival_of
from foldbook.domain.runs import Runs
from foldbook.domain.session import Session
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
    return block.adopted or (not block.hides and bool(block.claims))


def judge(session: Session, blocks: Sequence[Block]) -> list[Finding]:
    """The verdict on each block, against every message that the session ever held."""
    suspects = any(map(is_suspect, blocks))
    held = {identify(m) for m in session.all_messages() if m.body} if suspects else set()
    return [_judge(block, held, complete=session.profile.complete) for block in blocks]


def _judge(block: Block, held: Collection[str], *, complete: bool) -> Finding:
    covered = len(block.claims)
    overlap = sum(base_id(claim) in held for claim in block.claims)
    verdict: Verdict
    if block.adopted:
        verdict, reason = "foreign", f"it was written in session {block.origin}"
    elif not is_suspect(block):
        covered = overlap = runs.count(block.covers)
        verdict, reason = "native", "it summarises this conversation"
    elif is_majority(overlap, covered):
        verdict, reason = "native", "most of its messages are in this session"
    elif overlap:
        verdict, reason = "doubtful", "only a few of its messages are in this session"
    elif block.vouched:
        verdict, reason = (
            "doubtful",
            "its ids fit this session under another id scheme, or its parent",
        )
    elif not held:
        verdict, reason = "unprovable", "the session has no transcript to compare it with"
    elif not complete:
        verdict, reason = "unprovable", "the transcript has gaps that its messages could fill"
    else:
        verdict, reason = "foreign", "none of its messages was ever in this session"
    return Finding(block=block.id, verdict=verdict, covered=covered, overlap=overlap, reason=reason)


def examine(session: Session, named: Sequence[str] = ()) -> tuple[list[Finding], list[Finding]]:
    """The findings on a session, and those of them that a sweep would exclude."""
    chosen = {block.id: block for block in (session.record_of(name).block for name in named)}
    blocks = chosen.values() if named else session.blocks.values()
    findings = judge(session, [block for block in blocks if block.id not in session.excluded])
    for finding in findings if named else ():
        if finding.verdict == "native":
            raise Refused(f"{finding.block} is native: {finding.reason}. Deactivate it instead.")
    findings = [finding for finding in findings if finding.verdict != "native"]
    return findings, [finding for finding in findings if named or finding.verdict == "foreign"]


def exclude(findings: Sequence[Finding], echoes: Mapping[str, Runs]) -> Decision[None]:
    if findings:
        yield OrphansExcluded(findings=tuple(findings), echoes=dict(echoes))


def restore(session: Session, names: Iterable[str], undoes: int | None) -> Decision[list[str]]:
    blocks = {block.id: block for block in (session.record_of(name).block for name in names)}
    swept = [block for block in blocks.values() if block.id in session.excluded]
    for block in swept:
        if block.id in session.blocks and (rival := rival_of(session, block)):
            raise Refused(f"{block.id} cannot be restored: {rival.id} is in its way.")
    if swept:
        yield OrphansRestored(block_ids=tuple(block.id for block in swept), undoes=undoes)
    return [block.id for block in swept]


def adopt(
    session: Session,
    origin: str,
    claims: Sequence[str],
    write: WriteSummary,
    *,
    anchor: int,
    copy: bool = False,
) -> Decision[Block]:
    """Shows another session's summary here. With `copy`, the message at `anchor` is its text."""
    block_id = next_block_id(session)
    block = Block(
        id=block_id,
        summary=write(block_id),
        anchor=anchor,
        covers=((anchor, anchor),) if copy else (),
        hides=copy,
        origin=origin,
        adopted=True,
        claims=tuple(claims),
    )
    yield BlockCommitted(block=block)
    return block
