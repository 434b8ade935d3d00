"""Imports what other tools have stored. Sources are only ever read."""

# Raise it whenever the same file would give other events. Every file is then read again in full.
PARSER_VERSION = 3
