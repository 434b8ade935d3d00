"""Answers the hooks of Claude Code and Codex, whose payloads and answers have the same shape."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from foldbook.app.hook_results import HookReply
from foldbook.app.queries.lost_prompts import lost_prompts
from foldbook.domain.errors import InvalidInput
from foldbook.formats.files import checked_path
from foldbook.hosts import claude_code, reminder
from foldbook.hosts.importer import Importer
from foldbook.store.repository import Repository

_ENDINGS = ("Stop", "SessionEnd")


def answer(repository: Repository, importer: Importer, payload: object) -> HookReply:
    if not isinstance(payload, Mapping) or "hook_event_name" not in payload:
        raise InvalidInput("a hook's payload is a JSON object with a hook_event_name.")
    event = payload["hook_event_name"]
    is_compaction = event == "SessionStart" and payload.get("source") == "compact"
    # A sub-agent is given its parent's transcript, whose prompts are not meant for it.
    is_for_sub_agent = bool(payload.get("agent_id"))
    transcript = _transcript_in(payload)
    if not transcript or is_for_sub_agent or not (is_compaction or event in _ENDINGS):
        return HookReply()

    report = importer.run([transcript], may_be_empty=True, restore=False)
    if report.errors:  # an earlier import will not do: the person may have rewound since
        return HookReply(warning=f"could not import {transcript}: {report.errors[0].message}")
    if not (is_compaction and report.sessions):
        return HookReply()

    imported = report.sessions[0]  # any others are its sub-agents
    # Claude Code writes a compaction to its transcript only after this hook has answered.
    is_compacting = imported.source == claude_code.HOST.name
    prompts = repository.query(imported.id, partial(lost_prompts, is_compacting=is_compacting))
    return reminder.write(prompts, imported.id, repository.storage.location)


def _transcript_in(payload: Mapping[str, object]) -> Path | None:
    """None where the host keeps no transcript, as in a session that is not to be saved."""
    named = payload.get("transcript_path")
    if not isinstance(named, str):
        return None
    path = checked_path(named)
    return path if os.path.isfile(path) else None  # noqa: PTH113  # unlike Path's, it never raises
