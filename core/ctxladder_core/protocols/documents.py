"""What outsiders send: strict JSON, which is refused on any deviation, with the path of the field.

pydantic is slow to import, so only the modules that read such input may load this one.
"""

import json
import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from ctxladder_core.base import limits
from ctxladder_core.base.documents import json_fault, packing_of
from ctxladder_core.base.errors import ErrorCode, InputError
from ctxladder_core.base.instants import instant
from ctxladder_core.base.text import clip

_FENCE = re.compile(r"^ {0,3}(?:```|~~~)", re.MULTILINE)
_FENCED = "it is inside a Markdown fence; keep only what stands between the fence's lines"


class Input(BaseModel):
    """A frozen value that is validated. JSON is camelCase, and Python is snake_case."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        extra="forbid",
        defer_build=True,  # A command pays only for the documents that it uses.
    )

    def to_json(self) -> dict[str, Any]:
        """The value as plain JSON data."""
        return self.model_dump(mode="json")


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _timestamp(text: str) -> str:
    instant(text)
    return text


Filled = Annotated[str, Field(strict=True), AfterValidator(_not_blank)]
Timestamp = Annotated[str, Field(strict=True), AfterValidator(_timestamp)]
Count = Annotated[int, Field(strict=True, ge=0, lt=2**53)]

D = TypeVar("D", bound=Input)


def validate(model: type[D], data: object, code: ErrorCode) -> D:
    """Check decoded JSON against `model`, or raise an InputError with `code` for the first fault."""
    try:
        return model.model_validate(data, by_alias=True, by_name=False)
    except ValidationError as error:
        fault = error.errors(include_url=False, include_input=False)[0]
        steps = (f"[{step}]" if isinstance(step, int) else f".{clip(step, 80)}" for step in fault["loc"])
        path = "$" + "".join(steps)
        sentence = _SENTENCES.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
        raise InputError(code, f"{path}: {sentence.replace('Input should', 'must')}", path) from None


_SENTENCES = {
    "extra_forbidden": "is not a field of this document",
    "missing": "is required",
    "model_type": "must be an object",
    "tuple_type": "must be a list",
}


def load_json(source: str | bytes, code: ErrorCode) -> Any:
    """Decode strict JSON: no repeated key, no NaN, no lone surrogate, no nesting past the limit."""
    if not source.strip():
        raise InputError(code, "not valid JSON: it is empty", "$")
    if packing := isinstance(source, bytes) and packing_of(source):
        raise InputError(code, f"not valid JSON: {packing}", "$")
    try:
        text = source.removeprefix("\ufeff") if isinstance(source, str) else source
        data = json.loads(text, object_pairs_hook=_without_repeats)
        if limits.too_deep(data):
            raise RecursionError
        json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
    except RecursionError:
        raise InputError(code, f"JSON is nested deeper than the limit of {limits.NESTING}", "$") from None
    except UnicodeError:
        raise InputError(code, "not valid JSON: the text is not valid Unicode (save it as UTF-8)", "$") from None
    except ValueError as error:
        cause = str(error)
        if isinstance(error, json.JSONDecodeError):
            cause = _FENCED if _FENCE.search(error.doc) else json_fault(error)
        raise InputError(code, f"not valid JSON: {cause}", "$") from None
    return data


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {clip(key, 80)!r} is repeated")
        found[key] = value
    return found
