"""Gemini's messages, as Gemini CLI keeps them."""

from foldbook.formats.dialects.base import Dialect


class Gemini(Dialect):
    name = "gemini"
