"""Makes entries again of what an export stored."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from ctxladder_core.agents.remaking import Remaker
from ctxladder_core.base.progress import Progress, reporting
from ctxladder_core.conversation.entry import IMAGE, NOTE, Entry, OutsideSpan
from ctxladder_core.conversation.lineage import RESTORED
from ctxladder_core.store.folder import ExportFolder
from ctxladder_core.store.index import NOWHERE, Contents, Index

Placed = tuple[int, Entry]


class _Spool:
    """Bodies in a file without a name. Unlike a stored text, it can be read anywhere, and outlasts a `forget`."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def add(self, body: bytes, line: int) -> "_Spooled":
        with self._lock:
            return _Spooled(line, self, self._file.seek(0, 2), self._file.write(body))

    def read(self, offset: int, size: int) -> str:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size).decode()


class _Spooled(OutsideSpan, frozen=True, gc=False):
    spool: _Spool
    offset: int
    size: int

    def read(self) -> str:
        return self.spool.read(self.offset, self.size)


class Originals:
    """What the stand-ins of one export stand for. Each text is unpacked once."""

    def __init__(self, export: ExportFolder, agent: str) -> None:
        self.index: Index = export.index()
        self._export, self._spool = export, _Spool()
        self._remake = Remaker(agent)
        self._unpacked: dict[int, list[Placed]] = {}

    def can_restore(self, text: int) -> bool:
        """Ciphertext is good only inside the compaction that it came with."""
        contents = self.index.texts[text]
        return not any(contents.sealed) and NOWHERE not in contents.places

    def of(self, text: int, line: int, progress: Progress) -> list[Placed]:
        """The entries in one of the index's texts. `line` is that of their stand-in."""
        if text not in self._unpacked:
            self._unpacked[text] = list(self._unpack(self.index.texts[text], line, progress))
        return self._unpacked[text]

    def _unpack(self, contents: Contents, line: int, progress: Progress) -> Iterator[Placed]:
        for piece, at in zip(
            self._export.pieces(contents), reporting(range(len(contents.sizes)), progress), strict=True
        ):
            place, kind, call_id = contents.places[at], contents.kinds[at], contents.call_ids[at]
            settled = self.index.settled.get(place)
            body = contents.body(piece) if settled is None else settled.encode()
            text, span = body.decode(errors="replace"), self._spool.add(body, line)
            kind = NOTE if kind is IMAGE and settled else kind
            freeform = contents.freeform[at] or settled is not None
            entry = self._remake.entry(kind, text, span, call_id, contents.tools[at], contents.failed[at], freeform)
            qualifier, input_key = contents.qualifiers[at], contents.input_keys[at]
            yield place, replace(entry, number=RESTORED + place, qualifier=qualifier, input_key=input_key)


originals_of = lru_cache(maxsize=1)(Originals)
"""The inspector asks again whenever an option changes. A folder in the store never does."""
