"""Fits the character weights to the o200k tokenizer, and scores the ones in use.

    python -m tests.scores.weights SESSION.jsonl...

It needs the `scores` extra. The texts are the sessions' entries, the output of a few commands, and Django's
translations. A ratio is our estimate for a GPT model over the true count.
"""

import gettext
import json
import os
import random
import subprocess
import sys
import uuid
from pathlib import Path

import bpe_openai
import django
import numpy as np
from scipy.optimize import nnls

from ctxladder_core import Kind, read_session
from ctxladder_core.conversation.weight import CLASSES, UNIT, weigh, weight_table
from ctxladder_core.tokens.catalogue import look_up

_KINDS = (Kind.PROMPT, Kind.REPLY, Kind.CALL, Kind.RESULT, Kind.NOTE)
_COMMANDS = ("ls -l /usr/bin", "od -tu1 /bin/ls", "od -tx1 /bin/ls", "du -a /usr/share", f"cat -n {os.__file__}")
_LANGUAGES = ("zh_Hans", "zh_Hant", "ja", "ko", "ru", "uk", "th", "hi", "ar", "he", "el", "vi", "de", "fr", "pl")
_PAIRS = (("spaces", "digits"), ("spaces", "spaces", "digits"), ("digits", "lower case"))
_CODES = {name: code for code, name in enumerate(CLASSES, 1)}
_TABLE = weight_table((members, _CODES[name]) for name, (members, _) in CLASSES.items())
_PATTERNS = {name: bytes([code]) for name, code in _CODES.items()}
_PATTERNS |= {", ".join(pair): bytes(_CODES[name] for name in pair) for pair in _PAIRS}


def texts(sessions):
    groups = {}
    for conversation in map(read_session, sessions):
        for entry in conversation.entries:
            if entry.kind in _KINDS and entry.chars > 20:
                groups.setdefault(f"sessions: {entry.kind}", []).append(conversation.read(entry)[:20_000])
    for command in _COMMANDS:
        groups[" ".join(command.split()[:2])] = _chunks(subprocess.getoutput(command))
    chance = random.Random(1)
    ids = [{"id": str(uuid.UUID(bytes=chance.randbytes(16))), "sha": chance.randbytes(20).hex()} for _ in range(300)]
    groups["ids and hashes"] = _chunks(json.dumps(ids, indent=1))
    return groups | {language: _chunks(" ".join(_translations(language))) for language in _LANGUAGES}


def _translations(language):
    for path in sorted(Path(django.__file__).parent.rglob(f"{language}/LC_MESSAGES/django.mo")):
        with path.open("rb") as file:
            catalogue = gettext.GNUTranslations(file)._catalog
        yield from (text for key, text in catalogue.items() if key and len(text) > 12 and not {"%", "{"} & set(text))


def _chunks(text):
    return [text[start : start + 1500] for start in range(0, min(len(text), 60_000), 1500)]


def _counts(text):
    classes = text.encode().translate(_TABLE)
    return [classes.count(pattern) for pattern in _PATTERNS.values()]


def main(sessions):
    encode, per_weight = bpe_openai.get_encoding("o200k_base").encode, look_up("gpt-5.5").meter.rate / UNIT
    rows, truths = [], []
    for name, group in texts(sessions).items():
        tokens = np.array([len(encode(text, disallowed_special=())) for text in group])
        print(f"{name:<20}{sum(map(weigh, group)) * per_weight / tokens.sum():.2f}")
        # Every group has the same say, however much text it has, and the sessions' more.
        say = (3 if name.startswith("sessions") else 1) / np.sqrt(tokens.sum() * (tokens + 5))
        rows.append(np.array([_counts(text) for text in group]) * say[:, None])
        truths.append(tokens * say)
    print("\nThe fitted weights. A class that these texts hardly hold means nothing here.")
    for name, weight in zip(_PATTERNS, nnls(np.vstack(rows), np.concatenate(truths))[0] / per_weight, strict=True):
        print(f"{name:<28}{weight:.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
