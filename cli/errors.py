"""Says what went wrong, and which command helps."""

import json
from collections.abc import Mapping

import foldbook
from foldbook.cli.invocation import Invocation
from foldbook.cli.output import terminal


def message_of(error: BaseException) -> str:
    if isinstance(error, foldbook.LedgerError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.strerror or error}."
    if isinstance(error, KeyboardInterrupt):
        return "interrupted."
    return f"unexpected {type(error).__name__}: {error}"


def report(error: Exception, invocation: Invocation) -> None:
    message = message_of(error)
    hint = _hint(error, invocation)
    terminal.warn(f"Error: {message}")
    if hint:
        terminal.warn(f"Hint: {hint}")
    if invocation.as_json:
        facts = {"type": type(error).__name__, "message": message, "hint": hint}
        if isinstance(error, foldbook.StaleRef):
            facts |= {"ref": error.ref, "reason": error.reason, "use": error.use}
        print_json(facts)


def print_json(facts: Mapping[str, object]) -> None:
    print(json.dumps({"error": facts}, indent=2))


def hook_warning(message: str) -> str:
    """A hook's answer that tells the person, and lets the agent go on."""
    return json.dumps(foldbook.HookReply(warning=message).output)


def _hint(error: Exception, invocation: Invocation) -> str | None:  # noqa: C901  # a case each
    suggest = invocation.suggest
    match error:
        case foldbook.NoLedger():
            return "`foldbook import` or `foldbook record` starts one; --ledger names another."
        case foldbook.UnknownSession(session_id=name) if whole := invocation.completion(name):
            return f"this command takes a whole id. One that begins so is {whole}."
        case foldbook.UnknownSession() | foldbook.AmbiguousSession():
            return f"{suggest('sessions')} lists the sessions."
        case foldbook.UnknownProject():
            return f"name one from {suggest('sessions')}, or run {suggest('import')} first."
        case foldbook.UnknownBlock(session_id=session_id):
            return f"{suggest('blocks', session_id)} lists its blocks."
        case foldbook.UnknownVersion(session_id=session_id):
            return f"{suggest('replay', session_id)} lists its versions and their times."
        case foldbook.StaleRef(session_id=session_id, reason="unknown"):
            return f"{suggest('refs', session_id)} lists its refs."
        case foldbook.StaleRef(session_id=session_id, ref=ref):
            return f"{suggest('show', session_id, ref)} tells what became of it."
        case foldbook.UnrelatedHistory():
            return "--replace retires the session's messages, and records this history instead."
        case foldbook.RefsExhausted(session_id=session_id):
            return f"{suggest('retire', session_id, 'REF')} releases a ref."
        case foldbook.DialectMismatch():
            return (
                "a session keeps one dialect, so record these messages in a session of their own."
            )
        case foldbook.DamagedSession(session_id=session_id):
            return (
                f"{suggest('verify', session_id)} shows the damage. Other sessions are unaffected."
            )
        case foldbook.LedgerError() | OSError():
            return None
    return "this is a fault in Foldbook. FOLDBOOK_DEBUG=1 shows the details for a report."
