"""Settings as people save them."""

import pytest

from ctxladder_core.agents.kit.config import parse_settings


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ('{"a": [1, 2,], /* "b": 3, */ // "c": 4\n}// end', {"a": [1, 2]}),
        (r'{"url": "http://x/*y*/,}", "quote": "\"//",}', {"url": "http://x/*y*/,}", "quote": '"//'}),
        (r'{"half": "\ud800"}', {}),
        ('{"cut": "' + r"\"" * 100_000, {}),
        ("[1]", {}),
    ],
    ids=range(5),
)
def test_comments_and_last_commas_are_passed_over(text, settings):
    assert parse_settings(text) == settings
