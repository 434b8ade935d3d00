"""Writes a new session for a host to continue. Each host's `resume` module has its format."""

import json
import shlex
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path

from foldbook.app.arguments import When, to_datetime
from foldbook.app.context import SessionContext
from foldbook.app.queries import resumption
from foldbook.app.queries.resumption import Conversation, Resumed, Turn
from foldbook.domain.errors import InvalidInput, Refused
from foldbook.domain.values import SYSTEM_ROLES, Profile
from foldbook.formats.dialects.base import Dialect, Json
from foldbook.formats.output_file import replacing
from foldbook.formats.text import well_formed
from foldbook.formats.tokens import TokenCounter, estimate_tokens
from foldbook.hosts.new_session import NewFile, Resumer, Setting
from foldbook.hosts.refreshing import refresh
from foldbook.store.open_session import OpenSession

RESUMABLE = {"claude-code": "claude_code", "codex": "codex", "opencode": "opencode", "pi": "pi"}

_OPENING = "[The conversation before this point is left out.]"
_NEARLY = 0.9


def resume(
    context: SessionContext,
    at: When | None,
    before: str | None,
    home: Path | None,
    *,
    keep_prompts: bool,
) -> Resumed:
    def read(opened: OpenSession) -> tuple[Profile, Dialect, str | None, str | None, Conversation]:
        session, content = opened.session, opened.content
        chosen = resumption.choose(opened, at, before, keep_prompts=keep_prompts)
        return session.profile, content.dialect, content.project, session.last_request.model, chosen

    host = _checked_source(context.id, context.query(lambda opened: opened.session.profile.source))
    why_stale = refresh(context, host, home)
    profile, dialect, project, model, conversation = context.query(read)
    resumer: Resumer = import_module(f"foldbook.hosts.{RESUMABLE[host]}.resume").RESUMER
    turns, put_back = resumer.prepare(conversation)
    turns = _opened_by_the_user(turns, dialect, context.id)
    folder, now = _working_folder(project), to_datetime(context.repository.clock())
    new = resumer.lay_out(turns, Setting(context.id, folder, model, profile.provider, now, home))

    sent = [*put_back, *(turn.message for turn in turns)]
    tokens = _tokens(sent, dialect, context.counter) + max(0, conversation.unestimated_tokens or 0)
    warnings = [*_withdrawals(conversation), *_overflow(conversation, tokens), *new.warnings]
    if why_stale:
        warnings.append(f"{why_stale}, so a rewind or a turn since the last import is missing.")
    is_back = conversation.prompts if keep_prompts else conversation.undone
    if before and not is_back and before not in conversation.withdrawn:
        lost = "prompts" if keep_prompts else "messages"
        warnings.append(f"{before} hides no {lost} from the agent now, so none have come back.")
    if not profile.complete:
        warnings.append("The ledger lacks part of this conversation, and so does the new session.")
    if folder != project:
        was = f"Its folder, {project}, is not here" if project else "Its folder is not known"
        warnings.append(f"{was}, so the new session works in {folder}.")
    _write(new)
    return Resumed(
        id=new.session_id,
        path=str(new.path),
        command=f"cd {shlex.quote(folder)} && {new.command}",
        host=host,
        origin=context.id,
        messages=len(turns),
        tokens=tokens,
        counted=conversation.unestimated_tokens is not None,
        undone=conversation.undone,
        prompts=conversation.prompts,
        warnings=warnings,
    )


def _checked_source(session_id: str, source: str | None) -> str:
    if source is None or source not in RESUMABLE:
        origin = f"came from {source}" if source else "was not imported from an agent"
        raise Refused(
            f"session {session_id} {origin}. "
            "Only those of Claude Code, Codex, pi and opencode can be resumed."
        )
    return source


def _opened_by_the_user(turns: list[Turn], dialect: Dialect, session_id: str) -> list[Turn]:
    """Some providers refuse a conversation that begins with a reply."""
    for position, turn in enumerate(turns):
        role = dialect.role(turn.message)
        if role == "assistant" and not turn.is_summary:
            opening = Turn(dialect.user_message(_OPENING), is_injected=True)
            return [*turns[:position], opening, *turns[position:]]
        if role not in SYSTEM_ROLES:
            return turns
    raise Refused(f"session {session_id} has no conversation to resume at that point.")


def _working_folder(project: str | None) -> str:
    try:
        if project and Path(project).is_absolute() and Path(project).is_dir():
            return project
    except OSError:
        pass  # it cannot be entered either
    try:
        return str(Path.cwd())
    except OSError:
        raise InvalidInput("neither the session's folder nor the current one exists.") from None


def _tokens(messages: Iterable[Json], dialect: Dialect, counter: TokenCounter | None) -> int:
    return sum(counter(m) if counter else estimate_tokens(dialect.parts(m)) for m in messages)


def _withdrawals(conversation: Conversation) -> Iterator[str]:
    for block in conversation.withdrawn:
        yield (
            f"The summary of {block} may quote a message that you retired, "
            "so the new session has its other originals instead."
        )


def _overflow(conversation: Conversation, tokens: int) -> Iterator[str]:
    """The ledger does not know the model's limit, nor whether a compaction was asked for."""
    fullest = conversation.fullest
    can_take_less = set(conversation.undone) - set(conversation.withdrawn)
    if fullest and tokens >= _NEARLY * max(fullest.tokens, conversation.largest_request):
        instead = " Keeping only the prompts takes less." if can_take_less else ""
        yield (
            f"The agent compacted this session at {fullest.tokens:,} tokens ({fullest.block}). "
            f"If that was for lack of room, it will soon do so again.{instead}"
        )


def _write(new: NewFile) -> None:
    """Its name has a random id, so it replaces nothing."""
    try:
        for folder in reversed(new.path.parents):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise InvalidInput(f"cannot make {error.filename}: {error.strerror}.") from None
    with replacing(new.path) as file:
        for record in new.records:
            line = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
            # Codex skips a line that has half an emoji, and Anthropic refuses the request.
            file.write(well_formed(line) + "\n")
