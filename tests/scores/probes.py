"""Model-labelled questions about public sessions: what was asked, decided, found and done.

`probes.json` holds no text of a session. A quote is `[text, start, end, checksum]`: a place in one of the session's
texts with its spacing collapsed, and the CRC-32 of what stands there. `sessions.tsv` says where each session is from.
"""

import json
import zlib
from pathlib import Path
from typing import NamedTuple

from tests.scores.transcripts import texts_of


class Probe(NamedTuple):
    type: str
    question: str
    quotes: list[str]
    """Any one of them gives the answer."""


class Case(NamedTuple):
    path: Path
    lines: list[bytes]
    """The part of the session that the questions are about."""
    probes: list[Probe]


def plain(text):
    return " ".join(text.split())


def cases(folder):
    for case in json.loads(Path(__file__).with_suffix(".json").read_bytes()):
        path = Path(folder, case["session"])
        lines = path.read_bytes().split(b"\n")[: case["lines"]]
        texts = [plain(each.text) for each in texts_of(lines)]
        probes = [
            Probe(probe["type"], probe["question"], [_quote(path, texts, *place) for place in probe["evidence"]])
            for probe in case["probes"]
        ]
        yield Case(path, lines, probes)


def _quote(path, texts, number, start, end, checksum):
    quote = texts[number][start:end]
    if zlib.crc32(quote.encode()) != checksum:
        raise SystemExit(f"{path}: text {number} is not the one that was labelled; see docs/shrinking.md")
    return quote
