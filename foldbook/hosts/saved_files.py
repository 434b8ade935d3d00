"""The folders in which hosts save tool output that was too long to send."""

import os
from pathlib import Path


def listing(folder: Path | str) -> list[tuple[str, int]]:
    """Each file's name and size. Empty if the folder cannot be read."""
    try:
        with os.scandir(folder) as entries:
            return sorted((e.name, e.stat(follow_symlinks=False).st_size) for e in entries)
    except OSError:
        return []
