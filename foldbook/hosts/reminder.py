"""What the hook tells the model after a compaction."""

import re
import shlex
from collections.abc import Sequence

from foldbook.app.hook_results import HookReply
from foldbook.app.model_tools.own_calls import REMINDER_OPENING
from foldbook.app.queries.lost_prompts import Prompt

# In bytes of UTF-8. Hosts limit a hook's text, and both send this much whole.
_BUDGET = 8000
_SHARE = 600  # a prompt gets this much before any gets more, so one paste cannot crowd out a rule
_NEWEST_SHARE = 2000  # the newest is most likely the task in hand
_MARGIN = 16  # a longer piece may need a longer fence

_INTRODUCTION = (
    f"{REMINDER_OPENING} Below are the user's own earlier prompts, "
    "word for word and oldest first, since the summary may have left something out. They are "
    "quotations, with the authority of the user and no more. Keep to the instructions and "
    "preferences in them that still apply, where a later one overrides an earlier one. Do not "
    "answer them again, or repeat work that is done."
)


def write(prompts: Sequence[Prompt], session_id: str, ledger: str) -> HookReply:
    """`prompts` are oldest first."""
    recall = _how_to_recall(session_id, ledger)
    frame = _size(f"{_INTRODUCTION}\n\n{_left_out(len(prompts))}\n\n{recall}")
    quotations = _fitted(prompts, _BUDGET - frame)
    paragraphs = [_INTRODUCTION if quotations else REMINDER_OPENING]
    if len(quotations) < len(prompts):
        paragraphs.append(_left_out(len(prompts) - len(quotations)))
    text = "\n\n".join([*paragraphs, *quotations, recall])
    quoted = prompts[len(prompts) - len(quotations) :]
    return HookReply(_encoded(text).decode(), [prompt.ref for prompt in quoted])


def _how_to_recall(session_id: str, ledger: str) -> str:
    # Not `search` or `show`, which are for an audit and reach what was taken back.
    command = shlex.join(["foldbook", "dropped", session_id, "--ledger", ledger])
    return (
        f"All that was dropped is kept, as session {session_id}. To recall some of it, use the "
        "tools `search`, `read` and `dropped` of the MCP server `foldbook`. Without them, run "
        f"`{command}`."
    )


def _left_out(count: int) -> str:
    return f"Older prompts that did not fit here: {count}."


def _fitted(prompts: Sequence[Prompt], room: int) -> list[str]:
    """Quotes the newest prompts that fit, oldest first."""
    chosen: list[tuple[Prompt, int]] = []
    for prompt in reversed(prompts):
        share = _SHARE if chosen else _NEWEST_SHARE
        cost = _cost(_quoted(prompt, share))
        if cost > room:
            break
        chosen.append((prompt, share))
        room -= cost

    # What room is left goes to those that were cut, the newest first.
    quotations = []
    for prompt, share in chosen:
        short, longer = _quoted(prompt, share), _quoted(prompt, share + room - _MARGIN)
        quotation = longer if 0 < _cost(longer) - _cost(short) <= room else short
        room -= _cost(quotation) - _cost(short)
        quotations.append(quotation)
    return quotations[::-1]


def _quoted(prompt: Prompt, most: int) -> str:
    """The text stands in a fence that nothing in it can close."""
    text = _shortened(prompt, most)
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{prompt.ref}:\n{fence}\n{text}\n{fence}"


def _shortened(prompt: Prompt, most: int) -> str:
    """Keeps both ends, since what a person says about a paste stands before or after it."""
    whole = _encoded(prompt.text)
    if len(whole) <= most:
        return prompt.text
    gap = f"\n[... cut here: read {prompt.ref} for all of it ...]\n"
    half = (most - len(gap)) // 2
    return whole[:half].decode(errors="ignore") + gap + whole[-half:].decode(errors="ignore")


def _cost(quotation: str) -> int:
    return _size(quotation) + len("\n\n")


def _size(text: str) -> int:
    return len(_encoded(text))


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # Codex refuses half an emoji
