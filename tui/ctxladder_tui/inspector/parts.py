"""The parts of the window: what each is called, and its colour in the bar and in the breakdown."""

from typing import NamedTuple

from ctxladder_tui.widgets.drawing import MUTED


class _Look(NamedTuple):
    label: str
    colour: str


_LOOKS = {
    "overhead": _Look("agent's overhead", "$part-1"),
    "system": _Look("system prompt", "$part-1"),
    "rules": _Look("rule files", "$part-1"),
    "skills": _Look("list of skills", "$part-1"),
    "tools": _Look("tool definitions", "$part-1"),
    "reasoning": _Look("reasoning", "$part-2"),
    "prompts": _Look("your prompts", "$part-3"),
    "replies": _Look("replies", "$part-4"),
    "calls": _Look("tool calls", "$part-5"),
    "results": _Look("tool output", "$part-6"),
    "images": _Look("images", "$part-7"),
    "summaries": _Look("summaries", "$part-8"),
    "notes": _Look("added notices", "$text-error"),
    "unexplained": _Look("not in the file", MUTED),
}


def label_of(part: str) -> str:
    return _LOOKS[part].label


def colour_of(part: str) -> str:
    return _LOOKS[part].colour


def swatch(part: str) -> tuple[str, str]:
    """A character, and its style."""
    return "░" if part == "unexplained" else "▆", colour_of(part)
