"""When `--auto` may end an agent."""

from datetime import UTC, datetime, timedelta

import pytest

from ctxladder_core import Options
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.go import Circumstances, Move
from ctxladder_core.usecases.project import locate_session, work_named
from ctxladder_core.usecases.stay import Stay
from tests.support.home import here
from tests.support.machine import configure
from tests.support.settings import write_files
from tests.support.work import begin, cut_off, fine, mark_as_open, out, out_for, work_on


def later(seconds=0):
    return datetime.now(UTC) + timedelta(seconds=seconds)


def started(home, order='["claude", "codex"]', **options):
    configure(home, f"order = {order}")
    stay, index = Stay(Options(**options), Circumstances(), here(), is_automatic=True), SessionIndex(here())
    (work,) = work_named("last", index, later(), 0.8)
    stay.follow(Move(work, Options(to="claude"), index, Circumstances()).carry_out(), later())
    return stay


def is_ended(stay):
    assert not stay.should_end(later()) and not stay.should_end(later(2))
    return stay.should_end(later(6))


def prompted_again(session):
    session.prompt("Try again.")


@pytest.mark.parametrize(
    ("events", "marker", "ends"),
    [
        ([out], None, True),
        ([out], "idle", True),
        ([out], "busy", False),
        ([fine], "idle", False),
        ([cut_off], None, False),
        ([out, prompted_again], None, False),
        ([out_for(3)], None, False),
    ],
)
def test_only_an_agent_that_is_idle_on_a_limit_is_ended(home, project, events, marker, ends):
    source = begin(home, project, "claude")
    stay = started(home)
    work_on(source, *events)
    if marker:
        mark_as_open(home, source, marker)
    assert is_ended(stay) == ends


def test_a_limit_from_before_the_start_ends_nothing(home, project):
    begin(home, project, "claude", out)
    assert not is_ended(started(home))


def test_an_agent_that_has_turned_to_another_session_is_left_alone(home, project):
    source = begin(home, project, "claude")
    stay = started(home)
    work_on(source, out)
    begin(home, home, "claude", cut_off, minutes=0, title="In another folder")
    assert not is_ended(stay)
    mark_as_open(home, source, "idle")
    assert stay.should_end(later(40)), "the marker shows that the other is another process's"


def test_it_moves_only_among_those_listed(home, project):
    begin(home, home, "codex", minutes=600)
    source = begin(home, project, "claude")
    stay = started(home, order='["claude"]')
    work_on(source, out)
    assert not is_ended(stay)


def test_it_never_widens_permissions_even_if_the_first_step_was_allowed_to(home, project):
    write_files(project, {".claude/settings.json": '{"permissions": {"deny": ["Bash(git push *)"]}}'})
    source = begin(home, project, "claude")
    stay = started(home, allow_wider=True)
    work_on(source, out)
    assert not is_ended(stay)


def test_it_never_loops_between_two_agents_whose_quota_keeps_coming_back(home, project):
    path, moves = begin(home, project, "claude"), []
    stay = started(home)
    for _ in range(10):
        work_on(path, fine, out_for(60))
        if not (move := stay.automatic_move(later())):
            break
        stay.follow(going := move.carry_out(), later())
        moves.append(going.agent)
        path.write_text(path.read_text().replace("in 60 seconds", "in 0 seconds"))
        path = locate_session(going.session_id)
    assert moves == ["codex", "claude", "codex"]


def test_a_key_press_puts_it_off(home, project):
    source = begin(home, project, "claude")
    stay = started(home)
    work_on(source, out)
    moments = [(0, False), (4, True), (20, False), (35, False)]
    assert [stay.should_end(later(seconds), is_typed_in) for seconds, is_typed_in in moments] == [False] * 3 + [True]
