"""Reading JSON as people really save it, within limits, and writing files safely."""

import io
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import zstandard

from foldbook.domain.errors import InvalidInput, LimitExceeded
from foldbook.formats.body import MAX_BODY_BYTES, MAX_NESTING, too_deep

MAX_LINE_LENGTH = 2 * MAX_BODY_BYTES + 2**20  # an export escapes a body once more
MAX_DOCUMENT_BYTES = 2**30
MAX_UNPACKED_BYTES = 4 * 2**30

Skip = Callable[[int, str], None]  # told the line and the cause

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_CHUNK = 2**20
_BLANK = re.compile(r"[\s\0\ufeff]*")
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_decode = json.JSONDecoder().raw_decode


@contextmanager
def opened(path: Path, limit: int = MAX_UNPACKED_BYTES, start: int = 0) -> Iterator[IO[bytes]]:
    """The bytes of a file from `start`, unpacked if they are zstd."""
    try:
        with path.open("rb") as file:
            file.read(start)
            packed = file.peek(4).startswith(_ZSTD_MAGIC)
            if packed:
                _check_unpacked_size(file, limit)
                file.seek(start)
            elif limit < MAX_UNPACKED_BYTES and path.stat().st_size > limit:
                raise _too_large(limit)
            yield _unpacked(file) if packed else file
    except zstandard.ZstdError as error:
        raise InvalidInput(f"it cannot be unpacked ({error})") from None
    except OSError as error:
        raise _unreadable(error) from None


def first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise _unreadable(error) from None


def read_whole(stream: IO[bytes]) -> bytes:
    data = bytearray()
    while chunk := stream.read(_CHUNK):
        data += chunk
        if len(data) > MAX_DOCUMENT_BYTES:
            raise _too_large(MAX_DOCUMENT_BYTES)
    return bytes(data)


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
                raise LimitExceeded(f"line {number} is longer than {MAX_LINE_LENGTH // 2**20} MiB")
            yield number, line
    except UnicodeError:
        raise InvalidInput(f"line {number + 1} is not valid {encoding}") from None
    finally:
        if not text.closed:
            text.detach()


def json_lines(stream: IO[bytes], skip: Skip) -> Iterator[tuple[int, Any]]:
    return json_values(lines(stream), skip)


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


@contextmanager
def replacing(path: Path, destination: Callable[[], Path] | None = None) -> Iterator[IO[str]]:
    """Writes a file that only its owner can read, whole or not at all.

    `destination` may choose another name in the same folder, once all is written.
    """
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            with path.open("w", encoding="utf-8", errors="backslashreplace") as stream:
                yield stream
            return
        target = path.resolve()
        handle, name = tempfile.mkstemp(dir=target.parent, prefix=".foldbook-")
        try:
            with os.fdopen(
                handle, "w", encoding="utf-8", errors="backslashreplace", newline=""
            ) as file:
                yield file
                file.flush()
                os.fsync(handle)
            Path(name).replace(destination().resolve() if destination else target)
        finally:
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}.") from None


def _record_after_a_cut(line: str, start: int) -> Iterator[Any]:
    """A writer that was killed in mid-line leaves its next record on the same line."""
    tail = line.rstrip()
    starts = re.finditer(r'(?<![:\[,])\{"', tail[start + 1 :])
    for _, match in zip(range(8), starts, strict=False):
        try:
            value, end = _decode(tail, start + 1 + match.start())
        except (ValueError, RecursionError):
            continue
        if end == len(tail):
            yield value
            return


def _skip_blank(line: str, position: int) -> int:
    match = _BLANK.match(line, position)
    return match.end() if match else position


def _unpacked(file: IO[bytes]) -> IO[bytes]:
    reader: Any = zstandard.ZstdDecompressor().stream_reader(
        file, read_across_frames=True, closefd=False
    )
    return io.BufferedReader(reader, _CHUNK)


def _check_unpacked_size(file: IO[bytes], limit: int) -> None:
    """Unpacking is far cheaper than parsing, so a bomb is refused before it costs much."""
    stream, buffer, size = _unpacked(file), bytearray(_CHUNK), 0
    while count := stream.readinto(buffer):  # type: ignore[attr-defined]  # it is buffered
        size += count
        if size > limit:
            raise _too_large(limit)


def _unreadable(error: OSError) -> InvalidInput:
    return InvalidInput(f"it cannot be read ({error.strerror or error})")


def _too_large(limit: int) -> LimitExceeded:
    return LimitExceeded(f"it holds more than the limit of {limit // 2**30} GiB")
