"""Reaches behind a ledger's back, as damage or another program would."""

import sqlite3
from contextlib import closing

import psycopg
import zstandard


def sql(location, statement, *parameters):
    location = str(location)
    if location.startswith("postgresql://"):
        with psycopg.connect(location, options="-c search_path=foldbook") as connection:
            cursor = connection.execute(statement.replace("?", "%s"), parameters)
            return cursor.fetchall() if cursor.description else []
    with closing(sqlite3.connect(location)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def alter_event(location, session_id, version, old, new):
    where = "WHERE originator_id = ? AND originator_version = ?"
    ((state,),) = sql(location, f"SELECT state FROM stored_events {where}", session_id, version)
    assert old in state
    changed = state.replace(old, new)
    sql(location, f"UPDATE stored_events SET state = ? {where}", changed, session_id, version)


def stored_text(location):
    """All the bodies that a ledger has, whether or not anything leads to them."""
    packs = sql(location, "SELECT data FROM packs UNION ALL SELECT data FROM recent_bodies")
    return b"\n".join(zstandard.decompress(data) for (data,) in packs).decode()


def pack_recent(ledger):
    """Does now what a later turn would."""
    with ledger._storage.writing():
        ledger._storage.bodies.pack_recent()
