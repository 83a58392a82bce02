"""What ctxladder puts out: frozen values with a JSON form. JSON is camelCase, and Python is snake_case."""

import json
from typing import Any, dataclass_transform

import msgspec


@dataclass_transform(frozen_default=True)
class Document(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    def to_json(self) -> dict[str, Any]:
        """The value as plain JSON data."""
        data: dict[str, Any] = json.loads(json.dumps(plain(self)))
        return data


class Large(msgspec.Struct, frozen=True, eq=False):
    """A value that holds much of a session. No log or traceback prints that, and by default it equals only itself."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        return []


def plain(value: object) -> Any:
    """What `json.dumps` takes. A protocol's input, such as a capsule, may be part of the value."""
    return msgspec.to_builtins(value, enc_hook=lambda part: part.to_json())
