"""billion-context (`bili`): its JSON session files and its `index.db`."""

from pathlib import Path

from foldbook.hosts import environment

SOURCE = "billion-context"


def locations() -> list[Path]:
    default = environment.data_folder() / "billion-context" / "sessions"
    return [environment.folder("BILI_SESSIONS_DIR", default)]
