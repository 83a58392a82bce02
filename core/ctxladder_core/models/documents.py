"""What a PDF costs: its pages, each of which a model is given as a text and as a picture."""

import base64
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

PDF: Final = "application/pdf"
PDF_URL: Final = f"data:{PDF};base64,"
"""How the body of such an entry starts."""

_PAGE = re.compile(rb"/Type\s{0,8}/Page(?![A-Za-z0-9])")
_PACKED = re.compile(rb"/ObjStm(?:(?!/ObjStm|stream).){0,400}+stream\r?\n", re.DOTALL)
_MOST_UNPACKED = 32 * 1024 * 1024


def count_pages(url: str) -> int:
    """A page that was revised counts twice. A file that is damaged or locked has none that we can see."""
    try:
        data = base64.b64decode(url.removeprefix(PDF_URL), validate=True)
    except ValueError:
        return 0
    if b"%PDF-" not in data[:1024] or b"%%EOF" not in data[-1024:]:
        return 0
    return sum([len(_PAGE.findall(part)) for part in (data, *_unpacked(data))])


def _unpacked(data: bytes) -> Iterator[bytes]:
    """The compressed streams in which newer files keep their objects."""
    room = _MOST_UNPACKED
    for part in _PACKED.split(data)[1:]:
        with suppress(zlib.error):
            yield (objects := zlib.decompressobj().decompress(part, room))
            room -= len(objects)
        if not room:
            return
