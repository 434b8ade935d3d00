"""Stores named tuples as JSON lists, in a way that lets them gain fields."""

from functools import partial
from typing import Any

from pydantic import GetCoreSchemaHandler, GetPydanticSchema
from pydantic_core import core_schema


def stored_as_lists(row_type: Any) -> GetPydanticSchema:
    """The schema for a tuple of `row_type`, which is a NamedTuple.

    Fields with defaults may be missing from the end of a list, and are left out when they have
    their defaults. So a new field changes neither how old lists are read nor how they are written.
    This is also several times faster than pydantic's own schema for a NamedTuple.
    """
    defaults = row_type._field_defaults
    required = len(row_type._fields) - len(defaults)
    tail = tuple(defaults.values())
    as_row = partial(tuple.__new__, row_type)

    def read(lists: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(map(as_row, lists))

    def written(rows: tuple[Any, ...]) -> list[Any]:
        return [row[:required] if row[required:] == tail else row for row in rows]

    def schema(_: object, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        fields = []
        for name, kind in row_type.__annotations__.items():
            field = handler.generate_schema(kind)
            if name in defaults:
                field = core_schema.with_default_schema(field, default=defaults[name])
            fields.append(field)
        rows = core_schema.tuple_schema([core_schema.tuple_schema(fields)], variadic_item_index=0)
        writing = core_schema.plain_serializer_function_ser_schema(written)
        return core_schema.json_or_python_schema(
            core_schema.no_info_after_validator_function(read, rows),
            # Only rules make these in Python, and mypy has checked those.
            core_schema.tuple_schema(
                [core_schema.is_instance_schema(row_type)], variadic_item_index=0
            ),
            serialization=writing,
        )

    return GetPydanticSchema(schema)
