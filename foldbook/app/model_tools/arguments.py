"""The tools' arguments: the schemas that a model is shown, and reading what it really sends."""

import json
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from foldbook.domain.errors import InvalidInput
from foldbook.formats.dialects import Json


def decoded(value: Any) -> Any:
    """Models often send JSON inside a string, sometimes with raw line breaks in it."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value, strict=False)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"the arguments are not valid JSON ({error}).") from None


def lenient_ref(value: object) -> str:
    """A ref as a model may write it: bare, as its label, or as a number."""
    if value is None:
        raise InvalidInput(_NO_REF)
    text = str(value).strip().strip("[]").removeprefix("ref:")
    return f"m{text}" if text.isdecimal() else text


def _offset(value: object) -> int:
    return int(text) if (text := str(value)).isdecimal() and len(text) < 12 else 0


_NO_REF = "a ref is missing. Refs look like m00007 or b1."
_Ref = Annotated[str, BeforeValidator(lenient_ref)]
_Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]


class Arguments(BaseModel):
    model_config = ConfigDict(defer_build=True)


class RangeArguments(Arguments):
    start: _Ref = Field(
        alias="startId", description="The first ref, such as m00002, or a block such as b1."
    )
    end: _Ref = Field(alias="endId", description="The last ref or block.")
    summary: _Text = Field(
        description="All that you will need later: decisions, paths, names, open questions."
    )
    topic: _Text = Field("", description="A few words that name the subject.")


class Compress(Arguments):
    content: list[RangeArguments] = Field(description="The ranges to replace.")

    @model_validator(mode="before")
    @classmethod
    def _as_a_list(cls, given: Any) -> Json:
        """Models also send a bare list, a bare range, or one topic beside all the ranges."""
        outer = given if isinstance(given, dict) else {"content": given}
        content = decoded(outer.get("content", outer))
        ranges = map(decoded, content if isinstance(content, list) else [content])
        shared = {"topic": outer.get("topic")}
        return {"content": [shared | r if isinstance(r, dict) else {} for r in ranges]}

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.content:
            raise InvalidInput("`content` is empty. Give at least one {startId, endId, summary}.")
        return self


class Decompress(Arguments):
    ref: _Ref = Field(
        validation_alias=AliasChoices("blockId", "id", "ref"),
        description="A block such as b1, or a message such as m00007.",
    )
    offset: Annotated[int, BeforeValidator(_offset)] = Field(
        0, description="Where to go on in a long answer."
    )


class SearchContext(Arguments):
    query: str = Field(description="The exact words to look for.")


A = TypeVar("A", bound=Arguments)


def read(kind: type[A], given: Any) -> A:
    try:
        return kind.model_validate(decoded(given or {}))
    except ValidationError as invalid:
        raise InvalidInput(_complaint(invalid)) from None


def schema_of(kind: type[Arguments]) -> Json:
    """Without titles, defaults and references, which cost tokens and which some APIs refuse."""
    schema = kind.model_json_schema()
    definitions = schema.pop("$defs", {})

    def plain(node: Json) -> Json:
        node = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        kept = {key: node[key] for key in _SCHEMA_KEYS if key in node}
        if "items" in kept:
            kept["items"] = plain(kept["items"])
        if "properties" in kept:
            kept["properties"] = {name: plain(inner) for name, inner in kept["properties"].items()}
            kept.setdefault("required", [])
        return kept

    return plain(schema)


_SCHEMA_KEYS = ("type", "items", "description", "properties", "required")


def _complaint(invalid: ValidationError) -> str:
    errors = invalid.errors()
    *holder, field = errors[0]["loc"] or ("arguments",)
    missing = [
        str(e["loc"][-1]) for e in errors if e["type"] == "missing" and [*e["loc"][:-1]] == holder
    ]
    if missing and holder:
        return f"a range lacks {' and '.join(missing)}. Give startId, endId, summary."
    if field == "blockId":
        return _NO_REF
    if field == "query":
        return "`query` must be the text to look for."
    return f"`{field}` {errors[0]['msg'].removeprefix('Input ')}."
