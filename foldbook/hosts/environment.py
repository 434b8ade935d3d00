"""Where hosts keep their files, as the environment says."""

import os
from pathlib import Path


def folder(variable: str, default: str | Path) -> Path:
    """The folder that a variable names. An empty one counts as not set."""
    # Unlike Path's, this expanduser never raises.
    return Path(os.path.expanduser(os.environ.get(variable) or default))  # noqa: PTH111


def data_folder() -> Path:
    """opencode and billion-context use this one on every system."""
    return folder("XDG_DATA_HOME", "~/.local/share")
