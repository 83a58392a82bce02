"""Reads and writes the patches of `apply_patch`."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from ctxladder_core.conversation.calls import Action, Call, Edit, Replacement, Write

PATCH_START = "*** Begin Patch"
PATCH_END = "*** End Patch"

_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.*)\n", re.MULTILINE)
_HUNK = re.compile(r"^@@(.*)\n", re.MULTILINE)
# A patch may be inside a JavaScript string, where a line ends in a backslash and an n.
_PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\r\\\"]*(?:\\(?!n)[^\n\r\\\"]*)*)")


def patched_files(text: str) -> list[str]:
    """The files that a patch names, wherever in the text it stands."""
    return list(dict.fromkeys(_PATCHED_FILE.findall(text)))


def read_patch(text: str) -> Call:
    """What a patch does. No action stands for a deletion, a move, or a hunk's anchor, so they make it inexact."""
    before, _, rest = text.partition(f"{PATCH_START}\n")
    body, end, after = rest.partition(f"\n{PATCH_END}")
    preamble, *files = _FILE.split(f"{body}\n")
    parts = [_read_file(*files[at : at + 3]) for at in range(0, len(files), 3)]
    exact = bool(end and parts) and not (before + preamble + after).strip() and all(part.exact for part in parts)
    return Call(tuple(action for part in parts for action in part.actions), exact)


def _read_file(verb: str, path: str, body: str) -> Call:
    path = path.strip()
    if verb == "Add":
        lines = _lines(body)
        content = "".join(f"{line[1:]}\n" for line in lines if line.startswith("+"))
        return Call((Write(path, content),), all(line.startswith("+") for line in lines))
    pieces = _HUNK.split(body)
    hunks = [_lines(hunk) for hunk in pieces[::2] if hunk]
    replacements = [Replacement(path, _side(hunk, "-"), _side(hunk, "+")) for hunk in hunks]
    changes = tuple(each for each in replacements if each.old != each.new)
    anchored = any(anchor.strip() for anchor in pieces[1::2]) or len(changes) < len(replacements)
    plain = all(line[:1] in " +-" for hunk in hunks for line in hunk)
    exact = bool(changes) and plain and not anchored and all(each.old for each in changes)
    return Call((Edit(changes),) if changes else (), exact)


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _side(hunk: list[str], sign: str) -> str:
    return "".join(f"{line[1:]}\n" for line in hunk if line[:1] in ("", " ", sign))


def write_patch(actions: Sequence[Action]) -> str | None:
    """One patch that does what the actions do; or None, since a patch only changes whole lines, each in one place."""
    lines = []
    for action in actions:
        if isinstance(action, Write) and "\n" not in action.path and action.content[-1:] in ("", "\n"):
            lines += [f"*** Add File: {action.path}", *(f"+{line}" for line in _lines(action.content))]
        elif isinstance(action, Edit) and all(map(_is_hunk, action.replacements)):
            path = None
            for each in action.replacements:
                if each.path != path:
                    lines.append(f"*** Update File: {(path := each.path)}")
                lines += ["@@", *_hunk(each)]
        else:
            return None
    return "\n".join([PATCH_START, *lines, PATCH_END]) if lines else None


def _is_hunk(change: Replacement) -> bool:
    """We do not have the file, so only a text's shape shows that it is made of lines, and not part of one."""
    old, new = change.old, change.new
    of_lines = "\n" in old or old.startswith(("  ", "\t"))
    ends_alike = old.endswith("\n") == new.endswith("\n") or (not new and old.endswith("\n"))
    return of_lines and ends_alike and old != new and not change.everywhere and "\n" not in change.path


def _hunk(change: Replacement) -> Iterator[str]:
    old, new = _lines(change.old), _lines(change.new)
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal":
            yield from (f" {line}" for line in old[old_start:old_end])
        else:
            yield from (f"-{line}" for line in old[old_start:old_end])
            yield from (f"+{line}" for line in new[new_start:new_end])
