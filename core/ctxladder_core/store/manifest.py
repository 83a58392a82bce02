"""What the store records about each export. This is a stored format."""

import json
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from ctxladder_core.conversation.lineage import Lineage

MANIFEST = "manifest.json"


class Manifest(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    version: Literal[1] = 1
    lineage: Lineage
    target: str
    cwd: str
    created_at: datetime
    location: str
    """The path that the session was written to."""
    at_destination: bool
    """It was written where its agent looks, and not to a place that the operator chose."""
    budget: int
    sha256: str
    """Of the file, as it was written."""
    resume_command: str
    marks: tuple[int, ...]
    """Digests of some of its entries, by which a fork is known if the client left out the lineage."""
    holds_source: bool
    """All of its source, and of those before it, is in the session or in this folder."""
    dead_references: int
    """How many placeholders of earlier exports already pointed at nothing."""
    kept: str = ""
    """The SHA-256 of the text that only repeats what the session got whole, and that no later export needs."""

    @property
    def path(self) -> Path:
        return Path(self.location)

    def encode(self) -> bytes:
        # Not every path is valid Unicode, and only the standard library's JSON keeps such a one.
        return json.dumps(msgspec.to_builtins(self), indent=1).encode()


def read_manifest(folder: Path) -> Manifest | None:
    """None for a store of the first release, which has none, and for one that this release cannot read."""
    try:
        return msgspec.convert(json.loads((folder / MANIFEST).read_bytes()), Manifest)
    except (OSError, ValueError):
        return None
