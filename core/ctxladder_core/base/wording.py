"""Small pieces of English that messages, labels and placeholders share."""


def clip(text: str, limit: int) -> str:
    """Return `text` on one line, in at most `limit` characters."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


def counted(count: int, noun: str) -> str:
    """`1 turn`, `2,000 turns`, `3 entries`."""
    if count != 1:
        noun = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{count:,} {noun}"


def rounded(tokens: int) -> str:
    """`940`, `2.1k`, `124k`, `1.3M`."""
    if tokens < 1_000:
        return str(tokens)
    size, unit = (tokens / 1_000, "k") if tokens < 999_500 else (tokens / 1_000_000, "M")
    return f"{size:.1f}".removesuffix(".0") + unit if size < 10 else f"{size:.0f}{unit}"
