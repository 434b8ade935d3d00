"""The `foldbook` command: thin calls into the public API, and how their results are shown."""

import gc
import sys

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    gc.disable()  # all that is imported stays to the end, so there is nothing to collect
    try:
        from foldbook.cli import program
    except KeyboardInterrupt:
        sys.exit(130)
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    program.run()
