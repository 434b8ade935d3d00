"""Reads JSON and JSON Lines as people really save them."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from pydantic_core import from_json

from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.formats.body import MAX_BODY_BYTES, MAX_NESTING, too_deep

MAX_LINE_LENGTH = 2 * MAX_BODY_BYTES + 2**20  # an export escapes a body once more

Skip = Callable[[int, str], None]  # told the line and the cause

_BLANK = re.compile(r"[\s\0\ufeff]*")
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_ANY_OBJECT = re.compile(r'\{"')
_OBJECT_THAT_IS_NO_VALUE = re.compile(r'(?<![:\[,])\{"')
_MOST_FAILURES = 64  # each costs a pass over the line
_decode = json.JSONDecoder().raw_decode


def document(data: bytes) -> Any:
    if not data:
        raise InvalidInput("it is empty, or cut off")
    try:
        return json.loads(data)
    except RecursionError:
        raise too_deep() from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InvalidInput(
            f"it is not valid JSON ({error.msg.removesuffix(' at')}: {where})"
        ) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(
            f"line {line} is not UTF-8; unpack the file, or save it as UTF-8"
        ) from None
    except ValueError as error:
        raise InvalidInput(f"it is not valid JSON ({error})") from None


def lines(stream: IO[bytes]) -> Iterator[tuple[int, str]]:
    """Splits on LF alone, since other line separators are legal inside a JSON string."""
    buffered: Any = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    encoding = json.detect_encoding(buffered.peek(4)[:4])
    text = io.TextIOWrapper(buffered, encoding, "surrogateescape", newline="\n")
    number = 0
    try:
        while line := text.readline(MAX_LINE_LENGTH):
            number += 1
            if len(line) == MAX_LINE_LENGTH:
                raise _too_long(number)
            yield number, line
    except UnicodeError:
        raise InvalidInput(f"line {number + 1} is not valid {encoding}") from None
    finally:
        if not text.closed:
            text.detach()


def json_lines(stream: IO[bytes], skip: Skip) -> Iterator[tuple[int, Any]]:
    return json_values(lines(stream), skip)


def is_utf8(start: bytes) -> bool:
    return json.detect_encoding(start[:4]).startswith("utf-8")


def located_values(
    stream: IO[bytes], skip: Skip, number: int = 1
) -> Iterator[tuple[int, int, Any]]:
    """As `json_lines`, for a file in UTF-8 that stands at the start of line `number`.

    Each value comes with its line and that line's offset, which is -1 if it has several values.
    """
    offset = stream.tell()
    while line := stream.readline(MAX_LINE_LENGTH):
        if len(line) == MAX_LINE_LENGTH:
            raise _too_long(number)
        try:  # twice as fast as json, and unlike orjson it keeps an integer of any size
            value = from_json(line, allow_inf_nan=False, cache_strings="keys")
        except ValueError:
            found = list(json_values([(number, line.decode(errors="surrogateescape"))], skip))
            yield from ((number, offset if len(found) == 1 else -1, value) for _, value in found)
        else:
            yield number, offset, value
        number, offset = number + 1, offset + len(line)


def json_values(numbered: Iterable[tuple[int, str]], skip: Skip) -> Iterator[tuple[int, Any]]:
    """Every JSON value that can be read, with its line. A lost newline leaves two on one."""
    for number, line in numbered:
        position = 0 if line[0] == "{" else _skip_blank(line, 0)
        while position < len(line):
            try:
                value, end = _decode(line, position)
            except RecursionError:
                deep = f"line {number} is nested more than {MAX_NESTING} levels deep"
                raise LimitExceeded(deep) from None
            except ValueError:
                skip(number, "it is not valid JSON" if line.endswith("\n") else "it is cut off")
                yield from ((number, value) for value in _record_after_a_cut(line, position))
                break
            if not line.isascii() and _BAD_BYTE.search(line, position, end):
                skip(number, "some bytes are not UTF-8, and were kept as escapes")
            yield number, value
            position = _skip_blank(line, end)


def _record_after_a_cut(line: str, start: int) -> Iterator[Any]:
    """A writer that was killed in mid-line leaves its next record on the same line."""
    tail = line.rstrip()
    # In a line that is merely cut off, what follows a colon or a comma is a value, not a record.
    openings = _ANY_OBJECT if line.endswith("\n") else _OBJECT_THAT_IS_NO_VALUE
    failures, position = 0, start + 1
    while failures < _MOST_FAILURES and (opening := openings.search(tail, position)):
        position = opening.start() + 1
        try:
            value, end = _decode(tail, opening.start())
        except (ValueError, RecursionError):
            failures += 1
            continue
        if end == len(tail):
            yield value
            return
        # It may have ended inside the next record, having taken that one's start for its own.
        failures += end - position > len(tail) // _MOST_FAILURES


def _skip_blank(line: str, position: int) -> int:
    match = _BLANK.match(line, position)
    return match.end() if match else position


def _too_long(number: int) -> LimitExceeded:
    return LimitExceeded(f"line {number} is longer than {MAX_LINE_LENGTH // 2**20} MiB")
