"""What a projection is made of. The SQL here is valid in SQLite and in PostgreSQL."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

Row = tuple[Any, ...]


class Queries(Protocol):
    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]: ...


class Table:
    """Rows are keyed by their first `key_size` columns, and the first is always the session."""

    small_rows = True  # which SQLite stores best inside their key's own tree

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
        self.upsert = (
            f"INSERT INTO {name} ({listed}) VALUES ({', '.join('?' * len(names))}) "
            f"ON CONFLICT ({key}) DO UPDATE SET {updates}"
        )
        self.select_all = f"SELECT {listed} FROM {name}"
        self.select = f"{self.select_all} WHERE {names[0]} = ?"
        self.clear = f"DELETE FROM {name} WHERE {names[0]} = ?"

    def meaning(self, row: Row) -> Row:
        """What must be equal for two rows to say the same."""
        return row


@dataclass
class Projection:
    name: str
    version: int  # raise it whenever the same events would give other rows
    tables: tuple[Table, ...]


class Rows(dict[Table, dict[Row, Row]]):
    """Rows that wait to be written or compared. A later row replaces one with the same key."""

    def put(self, table: Table, *row: object) -> None:
        self.setdefault(table, {})[row[: table.key_size]] = row
