"""What Codex's own list of models decides. A model that it does not list gets plainer tools and shorter results."""

import re

_LISTED = re.compile(r"gpt-(?:5\.[5-9]|[6-9]|daybreak)|codex-auto-review")
_DIRECT = "gpt-5.5"

COMMON_MODEL = "gpt-6.1-sol"
"""One that every version that we know lists, for a record that must name a model."""


def is_listed(model: str | None) -> bool:
    """With no model named, the client takes the first of its list."""
    return model is None or bool(_LISTED.match(model))


def writes_scripts(model: str | None) -> bool:
    return is_listed(model) and not (model or "").startswith(_DIRECT)


def result_bytes(model: str | None) -> int:
    """The client cuts a longer result before it sends it."""
    return 48_000 if is_listed(model) else 12_000


def largest_context(model: str | None) -> int:
    """The most that `model_context_window` can ask for."""
    return 872_000 if writes_scripts(model) else 272_000
