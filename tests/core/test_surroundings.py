"""What a pass has seen holds for that pass alone."""

from itertools import count

import pytest

from ctxladder_core.base.machine import Surroundings, once_per_pass


@pytest.fixture
def look():
    looks = count(1)
    return once_per_pass(lambda place: next(looks))


def test_a_pass_looks_once_at_each_place(look):
    surroundings = Surroundings()
    assert [surroundings.run(look, place) for place in "abab"] == [1, 2, 1, 2]


def test_the_next_pass_looks_again(look):
    assert [Surroundings().run(look, "a") for _ in range(2)] == [1, 2]


def test_nothing_is_remembered_outside_a_pass_even_after_a_failure(look):
    with pytest.raises(ZeroDivisionError):
        Surroundings().run(lambda: look("a") / 0)
    assert [look("a"), look("a")] == [2, 3]
