"""Text from a file stays text: nothing that it holds can act on a terminal."""

import re

# Control characters, direction overrides, Unicode's own line ends, and the bytes of a misencoded file name.
_ACTIVE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize(text: str) -> str:
    """`text` with its line ends and tabs, and a mark in the place of anything else that is not for reading."""
    return _ACTIVE.sub("\ufffd", text.replace("\r\n", "\n"))
