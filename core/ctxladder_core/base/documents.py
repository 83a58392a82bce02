"""The base classes of values, their JSON, and why a text that should be JSON is not."""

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


_PACKINGS = {b"\x1f\x8b": "gzip", b"PK\3\4": "zip", b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}


def packing_of(data: bytes) -> str:
    """What to do about a file that is an archive. Nothing, for any other."""
    name = next((name for magic, name in _PACKINGS.items() if data.startswith(magic)), "")
    return name and f"it is compressed with {name}; unpack it first"


def has_trailing_comma(error: json.JSONDecodeError) -> bool:
    """Most versions of Python blame what follows it."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    is_at_it = after.startswith(",") and (error.msg == "Extra data" or "trailing comma" in error.msg)
    return is_at_it or (before.endswith(",") and after.startswith(("]", "}")))


def json_fault(error: json.JSONDecodeError) -> str:
    line = error.doc[: error.pos].rstrip().count("\n") + 1
    return f"there is a trailing comma on line {line}; remove it" if has_trailing_comma(error) else str(error)
