"""Puts the page together as one HTML file. Conversation text travels as JSON, and stays text."""

import json
import re
from base64 import b64encode
from datetime import datetime
from functools import cache
from graphlib import TopologicalSorter
from hashlib import sha256
from pathlib import Path
from string import Template

_FILES = Path(__file__).with_name("static")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def html(data: object = None) -> str:
    """With `data` it is a report. Without, it asks the server that it came from."""
    return Template(_read("page.html")).substitute(
        policy=policy(is_served=data is None),
        script=_script(),
        styles=_read("page.css"),
        data=as_json(data).replace("<", "\\u003c"),
    )


def policy(*, is_served: bool) -> str:
    """Only the page's own script and styles run, and no string can become markup."""
    rules = [
        "default-src 'none'",
        f"script-src {_source(_script())}",
        f"style-src {_source(_read('page.css'))}",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",
    ]
    return "; ".join([*rules, "connect-src 'self'"] if is_served else rules)


def as_json(data: object) -> str:
    return json.dumps(data, separators=(",", ":"), default=_plain)


def _plain(value: object) -> object:
    """A result's fields, less those that are None or False, which a script can do without."""
    if isinstance(value, datetime):
        return value.isoformat()
    return {name: v for name, v in vars(value).items() if v is not None and v is not False}


@cache
def _script() -> str:
    """The modules as one, each after those that it imports. So they share their top-level names."""
    modules = {path.name: _read(path.name) for path in sorted(_FILES.glob("*.js"))}
    order = TopologicalSorter({name: _IMPORT.findall(text) for name, text in modules.items()})
    return "".join(_EXPORT.sub("", _IMPORT.sub("", modules[name])) for name in order.static_order())


def _read(name: str) -> str:
    return (_FILES / name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
