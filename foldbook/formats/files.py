"""Reads a file's bytes, unpacked if need be, within limits of size."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import zstandard

from foldbook.domain.errors import InvalidInput, LimitExceeded

MAX_DOCUMENT_BYTES = 2**30
MAX_UNPACKED_BYTES = 4 * 2**30

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_CHUNK = 2**20
_BUFFER = 2**16  # most lines fit, which makes reading them three times as fast


def checked_path(value: str | os.PathLike[str]) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InvalidInput(f"a path must be some text or a Path, not {value!r:.40}.")
    if "\0" in (path := os.fsdecode(value)):
        raise InvalidInput(f"the path {path!r:.60} has a NUL.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  # unlike Path's, this never raises


@contextmanager
def opened(path: Path, limit: int = MAX_UNPACKED_BYTES, start: int = 0) -> Iterator[IO[bytes]]:
    """The bytes of a file from `start`, unpacked if they are zstd."""
    try:
        with io.BufferedReader(path.open("rb", buffering=0), _BUFFER) as file:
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


def read_whole(stream: IO[bytes] | IO[str]) -> bytes:
    data = bytearray()
    while chunk := stream.read(_CHUNK):
        data += chunk.encode(errors="surrogatepass") if isinstance(chunk, str) else chunk
        if len(data) > MAX_DOCUMENT_BYTES:
            raise _too_large(MAX_DOCUMENT_BYTES)
    return bytes(data)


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
