"""What the scores share: a session as plain texts, the product's shrink of it, and three baselines.

Sessions are read here without the product's readers, so that a fault of theirs cannot hide in a score.
"""

import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

_PLACEHOLDER = "x" * 40


class Text(NamedTuple):
    line: int
    kind: str
    """`said`, `call`, `result` or `boundary`. A ledger is a result like any other."""
    text: str


def _strings(value):
    if isinstance(value, dict):
        is_image = value.get("type") in ("image", "input_image")
        return "" if is_image else _strings([item for key, item in value.items() if key != "type"])
    if isinstance(value, list):
        return "\n".join(map(_strings, value))
    return value if isinstance(value, str) else ""


def _input(arguments):
    try:
        return _strings(json.loads(arguments))
    except (TypeError, ValueError):
        return _strings(arguments)


def _parts(record):
    kind = record.get("type")
    if kind == "compacted" or record.get("subtype") == "compact_boundary":
        yield "boundary", ""
    elif kind in ("user", "assistant") and not record.get("isSidechain"):
        content = record["message"]["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "text":
                yield "said", block["text"]
            elif block["type"] == "tool_use":
                yield "call", _strings(block["input"])
            elif block["type"] == "tool_result":
                yield "result", _strings(block.get("content"))
    elif kind == "response_item":
        item = record["payload"]
        if item["type"] == "message" and item["role"] in ("user", "assistant"):
            yield "said", _strings(item["content"])
        elif item["type"].endswith("_call"):
            yield "call", _input(item.get("arguments", item.get("input")))
        elif item["type"].endswith("_call_output"):
            yield "result", _strings(item.get("output"))


def texts_of(lines):
    """The texts in the lines of a Claude Code or Codex session."""
    found = []
    for number, line in enumerate(lines):
        try:
            found += [Text(number, *part) for part in _parts(json.loads(line))]
        except (ValueError, KeyError):
            continue
    return found


def size(history):
    return sum(len(each.text) for each in history)


def add_export_options(parser):
    parser.add_argument("--share", type=float, default=0.25, help="the budget, as a share of the history's tokens")
    parser.add_argument("--command", default="ctxladder")
    parser.add_argument("--policy", default="careful")


def exported(lines, options):
    """The command's shrink of these lines, in a home of its own; or nothing, if it refuses."""
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "source.jsonl"), Path(folder, "out.jsonl")
        source.write_bytes(b"\n".join(lines) + b"\n")
        os.utime(source, (0, 0))

        def run(*words):
            environment = {"PATH": os.environ["PATH"], "HOME": folder}
            return subprocess.run(
                [*shlex.split(options.command), *words], env=environment, capture_output=True, check=False
            )

        report = run("report", source, "--json")
        if report.returncode:
            return []
        budget = int(json.loads(report.stdout)["history"]["tokens"] * options.share)
        export = run(
            "export", source, "--budget", str(budget), "--out", out, "--reconciled", "--policy", options.policy
        )
        return [] if export.returncode else texts_of(out.read_bytes().split(b"\n"))


def keep_newest(history, room):
    kept = []
    for each in reversed(history):
        room -= len(each.text)
        if room < 0:
            break
        kept.append(each)
    return kept[::-1]


def clear_oldest(history, room):
    """Clear results, oldest first, and then drop the oldest texts."""
    kept, excess = list(history), size(history) - room
    for index, each in enumerate(history[:-6]):
        if excess > 0 and each.kind == "result" and len(each.text) > len(_PLACEHOLDER):
            excess -= len(each.text) - len(_PLACEHOLDER)
            kept[index] = each._replace(text=_PLACEHOLDER)
    return keep_newest(kept, room)


def dialogue_first(history, room):
    """Newest first: what was said; then the start of each call; then ever more of each call's and result's ends."""
    newest_first = list(enumerate(history))[::-1]
    offers = [
        (index, text[:6000])
        for index, (_, kind, text) in newest_first
        if kind == "said" and not text.lstrip().startswith(("<", "# AGENTS"))
    ]
    offers += [(index, text[:160]) for index, (_, kind, text) in newest_first if kind == "call"]
    offers += [
        (index, text if len(text) <= 2 * half else f"{text[:half]}\n…\n{text[-half:]}")
        for half in (150, 600, 2500)
        for index, (_, kind, text) in newest_first
        if kind != "said"
    ]
    kept = {}
    for index, text in offers:
        more = len(text) - len(kept.get(index, ""))
        if 0 < more <= room:
            kept[index], room = text, room - more
    return [history[index]._replace(text=kept[index]) for index in sorted(kept)]


def contenders(past, lines, options):
    """The product's shrink of `lines`, and each baseline's of the same texts in as many characters."""
    product = exported(lines, options)
    room = size(product) or int(size(past) * options.share)
    baselines = {"keepNewest": keep_newest, "clearOldest": clear_oldest, "dialogueFirst": dialogue_first}
    return {"product": product} | {name: method(past, room) for name, method in baselines.items()}
