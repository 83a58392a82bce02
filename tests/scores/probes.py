"""Model-labelled questions about public sessions: what was asked, decided, found and done.

`questions/` holds no text of a session. A quote is `[text, start, end, checksum]`: a place in one of the session's
texts with its spacing collapsed, and the CRC-32 of what stands there.

held_out  about sessions of that half of `wide_sessions.tsv`. Nothing may be tuned on them.
tuning    about sessions of the other half.
seven     about seven sessions of `sessions.tsv`, which are tuned on too.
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


def add_case_options(parser):
    parser.add_argument("folder", type=Path, help="has the sessions")
    parser.add_argument("--questions", choices=("held_out", "tuning", "seven"), default="held_out")


def cases(folder, questions):
    for case in json.loads((Path(__file__).parent / "questions" / f"{questions}.json").read_bytes()):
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
        raise SystemExit(f"{path}: text {number} is not the one that was labelled; see docs/measurements.md")
    return quote
