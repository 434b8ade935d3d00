"""Labels such as `[ref:m00007]`, which show the model each message's ref."""

import re
from collections.abc import Callable

from foldbook.domain.ids import Ref
from foldbook.formats.dialects.base import Json, objects_in

_LABEL = re.compile(r"\[ref:m([0-9]{1,15})\] ?")
_CONTENT_FIELDS = ("content", "output")


def label_for(ref: str) -> str:
    return f"[ref:{ref}]"


def strip_label(holder: Json, is_ours: Callable[[Ref], bool]) -> bool:
    """Removes a label whose ref `is_ours`, and says whether there was one."""

    def without_label(text: object) -> str | None:
        match = _LABEL.match(text) if isinstance(text, str) else None
        return match.string[match.end() :] if match and is_ours(Ref(int(match[1]))) else None

    for field in _CONTENT_FIELDS:
        if (rest := without_label(holder.get(field))) is not None:
            holder[field] = rest or (None if holder.get("tool_calls") else "")
            return True
        for block in objects_in(holder.get(field)):
            if (rest := without_label(block.get("text"))) is not None:
                block["text"] = rest
                if not rest:
                    holder[field].remove(block)
                return True
            if strip_label(block, is_ours):
                return True
    return False
