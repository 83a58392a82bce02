"""Prints each distinct secret that the detector finds in the sessions under some folders, to be read.

    python -m tests.scores.secrets FOLDER...

A row has how often the value was found, and the first place, with the value between ⟦ and ⟧.
"""

import sys
import time
from collections import Counter
from pathlib import Path

from ctxladder_core.base.secrets import secrets_in
from tests.scores.transcripts import texts_of

_CONTEXT = 50
_LONGEST_SHOWN = 80


def main(folders):
    paths = sorted(path for folder in folders for path in Path(folder).rglob("*.jsonl"))
    texts = [each.text for path in paths for each in texts_of(path.read_bytes().split(b"\n"))]
    began = time.process_time()
    found = [(text, secret) for text in texts for secret in secrets_in(text)]
    seconds = time.process_time() - began
    counts, rows = Counter(), {}
    for text, (start, end) in found:
        value = text[start:end]
        counts[value] += 1
        shown = f"{text[max(0, start - _CONTEXT) : start]}⟦{value[:_LONGEST_SHOWN]}⟧{text[end : end + _CONTEXT // 2]}"
        rows.setdefault(value, repr(shown))
    for value, row in rows.items():
        print(f"{counts[value]:>5}  {row}")
    megabytes = sum(len(text.encode(errors="replace")) for text in texts) / 1e6
    print(f"{len(found):,} matches of {len(rows):,} values in {len(paths)} sessions")
    print(f"{megabytes:.1f} MB of text, at {megabytes / seconds:.1f} MB/s")


if __name__ == "__main__":
    main(sys.argv[1:])
