"""What a projection is made of. The SQL here is valid in SQLite and in PostgreSQL."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from foldbook.domain.events import Stamped
from foldbook.domain.state import State

Row = tuple[Any, ...]


class Queries(Protocol):
    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]: ...


class Table:
    """Rows are keyed by their first `key_size` columns, and the first is always the session."""

    small_rows = True  # SQLite then stores the rows inside the key's own tree

    def __init__(
        self, name: str, columns: dict[str, str], key_size: int, indexes: Iterable[str] = ()
    ) -> None:
        self.name = name
        self.key_size = key_size
        self.indexes = tuple(indexes)
        names = list(columns)
        listed, key = ", ".join(names), ", ".join(names[:key_size])
        definitions = ", ".join(f"{column} {kind}" for column, kind in columns.items())
        updates = ", ".join(f"{column} = excluded.{column}" for column in names[key_size:])
        self.create = f"CREATE TABLE {name} ({definitions}, PRIMARY KEY ({key}))"
        on_conflict = f"UPDATE SET {updates}" if updates else "NOTHING"
        self.upsert = (
            f"INSERT INTO {name} ({listed}) VALUES ({', '.join('?' * len(names))}) "
            f"ON CONFLICT ({key}) DO {on_conflict}"
        )
        self.select_all = f"SELECT {listed} FROM {name}"
        self.select = f"{self.select_all} WHERE {names[0]} = ?"
        self.clear = f"DELETE FROM {name} WHERE {names[0]} = ?"

    def meaning(self, row: Row) -> Row:
        """What must be equal for two rows to say the same."""
        return row


class Rows(dict[Table, dict[Row, Row]]):
    """Rows that wait to be written or compared. A later row replaces one with the same key."""

    def put(self, table: Table, *row: object) -> None:
        self.setdefault(table, {})[row[: table.key_size]] = row


@dataclass
class Projection:
    """Tables that are derived from events. `project` is called on append and on rebuild alike."""

    name: str
    version: int  # raise it whenever the same events would give other rows
    tables: tuple[Table, ...]
    project: Callable[[Rows, State, Stamped], None] | None  # given the state after the event
