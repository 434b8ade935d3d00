"""Bytes, JSON and the shapes of messages. Nothing here knows of a ledger."""
