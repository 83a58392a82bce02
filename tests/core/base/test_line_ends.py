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


def test_the_strings_of_code_stay_and_a_patch_that_a_script_passes_on_is_opened():
    patch = '*** Begin Patch\n+printf("hello\\n");\n*** End Patch'
    script = f'await tools.apply_patch({msgspec.json.encode(patch).decode()}); out.split("\\n")'
    assert with_line_ends(patch) == patch
    assert with_line_ends(script) == f'await tools.apply_patch(<<3 lines\n{patch}\n); out.split("\\n")'
