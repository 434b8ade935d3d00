"""Reads a settings file, notes each change to it, and writes it back with a backup."""

import copy
import os
import stat
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any

from foldbook.app.hook_results import SettingChange, SettingsFile
from foldbook.domain.errors import InvalidInput
from foldbook.formats import output_file
from foldbook.hosts.setup.json_document import JsonDocument, Keys
from foldbook.hosts.setup.toml_document import TomlDocument

_BOM = "\ufeff"
_MAX_BYTES = 256 * 2**20  # Claude Code's ~/.claude.json also holds history, and can be large


class File:
    def __init__(self, path: Path, original: str | None, *, allows_comments: bool) -> None:
        self.path = path
        self.original = original  # None if there is no such file
        self.report = SettingsFile(str(path), [])
        text = (original or "").removeprefix(_BOM)
        try:
            self._document = (
                TomlDocument(text)
                if path.suffix == ".toml"
                else JsonDocument(text, allows_comments=allows_comments)
            )
            self._values = self._document.values()
        except RecursionError:
            raise self.refusal("it is nested too deeply") from None
        except ValueError as error:
            raise self.refusal(f"it cannot be parsed: {error}") from None

    @property
    def text(self) -> str:
        return (_BOM if (self.original or "").startswith(_BOM) else "") + self._document.text

    def refusal(self, cause: str) -> InvalidInput:
        return _refusal(self.path, cause)

    def get(self, keys: Keys) -> Any:
        """None for what is not there."""
        value = self._values
        for depth, key in enumerate(keys):
            self._check(value, list if isinstance(key, int) else dict, keys[:depth])
            try:
                value = value[key]
            except LookupError:
                return None
        return value

    def table_at(self, keys: Keys) -> dict[str, Any]:
        return dict(self._check(self.get(keys) or {}, dict, keys))

    def list_at(self, keys: Keys) -> list[Any]:
        return list(self._check(self.get(keys) or [], list, keys))

    def set(self, keys: Keys, value: Any) -> None:
        """Also makes the tables and lists that lead to it. A list can only grow at its end."""
        old = self.get(keys)
        if old == value:
            return
        change = SettingChange("add" if old is None else "change", _named(keys), value)
        self.report.changes.append(change)
        while len(keys) > 1 and self.get(keys[:-1]) is None:
            keys, value = keys[:-1], [value] if isinstance(keys[-1], int) else {keys[-1]: value}
        holder = self.get(keys[:-1])
        if isinstance(holder, list):
            holder.append(copy.deepcopy(value))
        else:
            holder[keys[-1]] = copy.deepcopy(value)
        self._document.set(keys, value)
        self._check_result()

    def remove(self, keys: Keys) -> None:
        """Also removes the tables and lists that this leaves empty, unless they have comments."""
        self.report.changes.append(SettingChange("remove", _named(keys), None))
        while True:
            del self.get(keys[:-1])[keys[-1]]
            self._document.remove(keys)
            keys = keys[:-1]
            if not keys or self.get(keys) or self._document.has_comments(keys):
                break
        self._check_result()

    def _check(self, value: Any, kind: type, keys: Keys) -> Any:
        if not isinstance(value, kind):
            expected = "a list" if kind is list else "a table of names and values"
            raise self.refusal(f"{_named(keys) or 'it'} is not {expected}")
        return value

    def _check_result(self) -> None:
        """The edited text must mean just what was intended."""
        with suppress(ValueError):
            if _same(self._document.values(), self._values):
                return
        raise self.refusal("it is laid out in a way that Foldbook cannot edit safely")


def read(path: Path, *, allows_comments: bool) -> File:
    return File(path, _text_of(path), allows_comments=allows_comments)


def write_all(files: Sequence[File]) -> None:
    """No file is replaced until all are ready to be. A link stays, and its target is replaced."""
    for file in files:
        _check_writable(file)
    with ExitStack() as replacements:
        for file in files:
            try:
                _prepare(file, replacements)
            except OSError as error:
                raise file.refusal(error.strerror or str(error)) from None
        for file in filter(lambda file: file.original is not None, files):
            file.report.backup = _back_up(file)
        for file in files:
            if _text_of(file.path) != file.original:  # a running agent writes its settings too
                raise file.refusal("something else has just changed it. Try again")


def _prepare(file: File, replacements: ExitStack) -> None:
    target = file.path.resolve()
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    stream = replacements.enter_context(output_file.replacing(target))
    stream.write(file.text)
    stream.flush()
    os.fsync(stream.fileno())  # a full disk must show before the first file is replaced
    if file.original is not None and os.name == "posix":
        old, new = target.stat(), os.fstat(stream.fileno())
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.fchown(stream.fileno(), old.st_uid, old.st_gid)
        os.fchmod(stream.fileno(), stat.S_IMODE(old.st_mode))


def _check_writable(file: File) -> None:
    if file.original is None:
        return
    if not (os.access(file.path, os.W_OK) and file.path.stat().st_mode & stat.S_IWUSR):
        raise file.refusal("it is read-only")


def _back_up(file: File) -> str:
    stem = f"{file.path}.foldbook-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (f"{stem}-{n}.bak" if n else f"{stem}.bak" for n in count())
    name = next(name for name in names if not os.path.lexists(name))
    with output_file.replacing(Path(name)) as stream:
        stream.write(file.original or "")
    return name


def _text_of(path: Path) -> str | None:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise _refusal(path, "it is not a file")
        if status.st_size > _MAX_BYTES:
            raise _refusal(path, f"it is larger than {_MAX_BYTES // 2**20} MiB")
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _refusal(path, error.strerror or str(error)) from None
    except UnicodeDecodeError:
        raise _refusal(path, "it is not UTF-8") from None


def _same(found: Any, intended: Any) -> bool:
    """TOML has no table that is empty unless a line names it, so an empty one counts as none."""
    if isinstance(found, dict) and isinstance(intended, dict):
        return all(_same(found.get(key, {}), intended.get(key, {})) for key in {*found, *intended})
    return bool(found == intended) or repr(found) == repr(intended)  # nan is not equal to itself


def _named(keys: Keys) -> str:
    return "".join(f"[{k}]" if isinstance(k, int) else f".{k}" for k in keys).removeprefix(".")


def _refusal(path: Path, cause: str) -> InvalidInput:
    return InvalidInput(f"cannot change {path}: {cause}. No settings were changed.")
