"""Checks a host's records against the fields that a parser relies on."""

from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    ValidationError,
)
from pydantic_core import CoreSchema, core_schema

from foldbook.hosts.host import SourceFile, identifier, moment


class Record(BaseModel):
    """Hosts add fields all the time, so unknown ones are ignored."""

    model_config = ConfigDict(extra="ignore", frozen=True, defer_build=True)


def _or_none(source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    return core_schema.with_default_schema(handler(source), default=None, on_error="default")


T = TypeVar("T")
R = TypeVar("R", bound=Record)

# A wrong value in one of these is taken for none, so that it cannot cost the record its words.
Lenient = Annotated[T | None, GetPydanticSchema(_or_none)]
Identifier = Annotated[str | None, BeforeValidator(identifier)]
Moment = Annotated[int | None, BeforeValidator(moment)]


def checked(model: type[R], value: object, file: SourceFile, line: int | None) -> R | None:
    """The record, or None after a note that names the field at fault."""
    try:
        return model.model_validate(value)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        field = ".".join(map(str, error["loc"])) or "value"
        file.skip(line, f"its {field:.80} is not valid ({error['msg'].lower():.80})")
        return None
