"""Text from a file stays text: nothing that it holds can act on the terminal."""

from ctxladder_core.facade.control_codes import sanitize as sanitize


def one_line(text: str) -> str:
    return sanitize(text).replace("\n", " ").replace("\t", " ")
