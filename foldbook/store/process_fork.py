"""Gives a forked child fresh locks and connections.

A child has only the thread that forked. A lock that another thread held would never be released,
and a connection would be shared with the parent.
"""

import os
from typing import Protocol
from weakref import WeakSet


class Inherited(Protocol):
    def reset_after_fork(self) -> None:
        """Runs in the child, before `fork()` returns."""


_inherited: WeakSet[Inherited] = WeakSet()


def reset_in_children(inherited: Inherited) -> None:
    _inherited.add(inherited)


def _reset_all() -> None:
    for inherited in list(_inherited):
        inherited.reset_after_fork()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_reset_all)
