"""Finds the person's objective in the instructions that a client wraps around a goal."""

TAGS = ("<objective>\n", "\n</objective>", "<untrusted_objective>\n", "\n</untrusted_objective>")


def split(text: str) -> tuple[str, str, str]:
    """What comes before the objective, the objective as it stands between its tags, and what comes after."""
    for opening, closing in zip(TAGS[::2], TAGS[1::2], strict=True):
        before, _, rest = text.partition(opening)
        objective, closed, after = rest.partition(closing)
        if closed:
            return before + opening, objective, closing + after
    return text, "", ""


def objective_in(text: str) -> str:
    """The objective as it was typed."""
    return split(text)[1].replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
