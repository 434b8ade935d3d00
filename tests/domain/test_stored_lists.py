"""A message can gain a field."""

from typing import Annotated, NamedTuple

from pydantic import TypeAdapter

from foldbook.domain.stored_lists import stored_as_lists


class Before(NamedTuple):
    number: int
    calls: tuple[str, ...]


class After(NamedTuple):
    number: int
    calls: tuple[str, ...]
    mood: str = "calm"


OLD, NEW = (TypeAdapter(Annotated[tuple[t, ...], stored_as_lists(t)]) for t in (Before, After))


def test_what_was_stored_before_a_field_was_added_is_read_and_written_as_it_was():
    stored = OLD.dump_json((Before(1, ("c",)),))

    assert NEW.validate_json(stored) == (After(1, ("c",), "calm"),)
    assert NEW.dump_json(NEW.validate_json(stored)) == stored == b'[[1,["c"]]]'


def test_a_new_field_is_stored_once_it_is_used():
    rows = (After(1, (), "keen"), After(2, ()))

    assert NEW.validate_json(NEW.dump_json(rows)) == rows
