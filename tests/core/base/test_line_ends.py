import msgspec
from hypothesis import example, given
from hypothesis import strategies as st

from ctxladder_core.base.line_ends import with_line_ends, without_line_ends

PARTS = st.sampled_from(['"', "\\", "\\n", "\n", "\r", "<<2 lines\n", "<<", " lines", "1", "a", "é", "\\u00e9", ":"])
TEXTS = st.lists(PARTS).map("".join)


@given(TEXTS | st.dictionaries(TEXTS, TEXTS).map(lambda input: msgspec.json.encode(input).decode()))
@example('<<1"a\\nb"')
@example('"a\\n<<1 lines"')
def test_the_way_back_is_exact(text):
    shown = with_line_ends(text)
    assert shown == text or without_line_ends(shown) == text


def test_an_edit_stands_in_its_own_lines():
    shown = with_line_ends(r'{"path":"a.py","new":"def one():\n\treturn \"1\""}')
    assert shown.splitlines()[1:3] == ["def one():", '\treturn "1"']
