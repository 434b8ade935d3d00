"""Writes a copy of conversations to a file, privately and whole."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from foldbook.domain.errors import InvalidInput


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
