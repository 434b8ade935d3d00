"""Small pieces of layout and English that many commands share."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import assert_never

from foldbook import EventKind, Problem, Step
from foldbook.cli.output.terminal import Line, Span, Styled, safe, width

_ROUTINE_EVENTS = ("messages.recorded", "request.sent")  # who made these is no news


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or f'{noun}s'}"


def clipped(text: str | None, limit: int = 60) -> str:
    line = " ".join((text or "")[: 20 * limit].split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def listed(refs: Sequence[str]) -> str:
    return ", ".join(refs) if len(refs) <= 4 else f"{refs[0]} to {refs[-1]} ({len(refs):,} in all)"


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def indented(text: str) -> str:
    """No line of a message can then pass for one of ours."""
    return "\n".join(f"  {line}" if line else "" for line in text.split("\n"))


def table(headings: Sequence[str], rows: Iterable[Sequence[Span | int]]) -> Iterator[Line]:
    """Numbers stand to the right, and so do the headings that begin with `>`."""
    cells = [[Styled("dim", heading.lstrip(">")) for heading in headings]]
    cells += [list(map(_cell, row)) for row in rows]
    widths = [max(width(cell.text) for cell in column) for column in zip(*cells, strict=True)]
    for row in cells:
        line: list[Span] = []
        for heading, cell, widest in zip(headings, row, widths, strict=True):
            padding = " " * (widest - width(cell.text))
            line += [padding, cell, "  "] if heading.startswith(">") else [cell, padding, "  "]
        yield line


def story(steps: Iterable[Step]) -> Iterator[Line]:
    """Events, one to a line, under a heading for each day."""
    day = None
    for step in steps:
        date, time = local_time(step.at).split()
        if date != day:
            yield Styled("bold", f"{date:<17}{'tokens':>8}{'change':>9}")
            day = date
        by_person = not step.actor.startswith("import:") and step.event not in _ROUTINE_EVENTS
        notes = list(filter(None, (f"by {step.actor}" if by_person else None, step.reason)))
        tokens = f"{step.input_tokens:,}" if step.input_tokens else f"~{step.context_tokens:,}"
        yield [
            Styled("cyan", f"{f'v{step.version}':>7}"),
            Styled("dim", f"  {time}"),
            f"{tokens:>8}",
            Styled("dim", f"{step.change:>+9,}  " if step.change else " " * 11),
            Styled(_colour(step.kind), clipped(step.text, 400)),
            Styled("dim", f" ({clipped(': '.join(notes), 400)})" if notes else ""),
        ]


def problems(found: Iterable[Problem], word: str = "Error") -> list[str]:
    lines = []
    for problem in found:
        place = (
            f"{problem.path}{f':{problem.line}' if problem.line else ''}: " if problem.path else ""
        )
        lines.append(f"{word}: {place}{problem.message.rstrip('.')}.")
    return lines


def _colour(kind: EventKind) -> str:
    match kind:
        case "fold" | "deactivate" | "reactivate":
            return "magenta"
        case "sweep" | "hide" | "unsweep":
            return "red"
        case "retire":
            return "yellow"
        case "start" | "configure" | "fork" | "thinking" | "request":
            return "dim"
        case "record" | "replace" | "restore" | "pin" | "unpin" | "redact":
            return ""
        case _:
            assert_never(kind)


def _cell(value: Span | int) -> Styled:
    style, text = value if isinstance(value, Styled) else ("", value)
    shown = f"{text:,}" if isinstance(text, int) else safe(text)
    return Styled(style, shown.replace("\n", "\\n").replace("\t", "\\t"))
