"""Copies of a message's fields, by which an adapter tells that it was changed in place."""

from typing import Any


def copied(value: Any) -> Any:
    """Copies lists and dicts. All else is shared, which makes comparing strings free."""
    if type(value) is dict:
        return {key: copied(inner) for key, inner in value.items()}
    return list(map(copied, value)) if type(value) is list else value
