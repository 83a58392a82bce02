"""What every agent's reader promises. A new agent joins by having files under `fixtures/recorded/NAME`."""

import codecs
import pickle
import shutil

import pytest

from ctxladder_core import (
    InputError,
    Kind,
    Options,
    Unfittable,
    inspect_session,
    read_session,
    redact_session,
    session_snapshot,
)
from ctxladder_core.agents import SOURCES
from ctxladder_core.usecases.sessions import has_changed, open_session
from tests.support.histories import check_invariants, shrink
from tests.support.home import agent_here, here
from tests.support.sessions import NOW, SAMPLES

every_sample = pytest.mark.parametrize(
    ("agent", "path"),
    [pytest.param(agent, path, id=f"{agent}-{path.stem[-24:]}") for agent in SOURCES for path in SAMPLES[agent]],
)


@pytest.fixture
def copy(path, tmp_path):
    """The sample in a folder of its own, with the files that it builds on."""
    return shutil.copytree(path.parent, tmp_path / "copy") / path.name


def shape(conversation):
    return [(entry.kind, entry.failed) for entry in conversation.effective_history()]


@pytest.mark.parametrize("agent", SOURCES)
def test_it_has_samples_and_lists_nothing_in_an_empty_home(agent, home):
    assert SAMPLES[agent] and list(agent_here(agent).listings()) == []
    assert all(folder.is_relative_to(home) for folder in agent_here(agent).folders()) and list(home.iterdir()) == []


@every_sample
def test_it_recognises_its_session_and_gives_every_body_back(agent, path):
    conversation = read_session(path)
    entries = (*conversation.entries, *(entry for each in conversation.compactions for entry in each.history))
    assert conversation.provider == agent and conversation.id
    assert [len(conversation.read(entry)) for entry in entries] == [entry.chars for entry in entries]
    assert len({entry.number for entry in conversation.entries}) == len(conversation.entries)
    calls = {entry.call_id: entry for entry in entries if entry.kind is Kind.CALL}
    for result in (entry for entry in entries if entry.kind is Kind.RESULT and entry.call_id in calls):
        call = calls[result.call_id]
        assert conversation.call(call).actions or not conversation.call(call).exact
        assert len(conversation.output(call, result).text) <= result.chars


@every_sample
def test_it_notices_a_change_and_makes_none(agent, path, copy):
    before, session = copy.read_bytes(), open_session(copy, here())
    first = session.read()
    inspect_session(first, now=NOW)
    assert session.read() is first and not has_changed(first, here()) and copy.read_bytes() == before
    copy.write_bytes(before + b"\n")
    assert (
        has_changed(first, here()) and shape(session.read()) == shape(first) and not has_changed(session.read(), here())
    )


@every_sample
def test_line_ends_a_byte_order_mark_and_blank_lines_make_no_difference(agent, path, copy):
    clean = session_snapshot(read_session(copy))
    copy.write_bytes(codecs.BOM_UTF8 + b"\r\n" + copy.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert session_snapshot(read_session(copy)) == clean


@every_sample
def test_a_torn_file_gives_a_finding_or_an_error_that_names_it(agent, path, copy):
    copy.write_bytes(copy.read_bytes().rstrip()[:-7])
    try:
        assert inspect_session(read_session(copy), now=NOW).report.findings
    except InputError as error:
        assert str(copy) in error.message


@every_sample
def test_a_redacted_copy_has_the_same_shape_and_no_prompt(agent, path, tmp_path):
    source = read_session(path)
    out, *_ = redact_session(path, tmp_path / f"redacted{path.suffix}")
    redacted = read_session(out)
    assert (redacted.provider, shape(redacted)) == (agent, shape(source))
    prompts = (source.read(entry) for entry in source.entries if entry.kind is Kind.PROMPT)
    assert [prompt for prompt in prompts if len(prompt) > 8 and prompt in out.read_text("utf-8")] == []


@every_sample
@pytest.mark.parametrize("policy", ["careful", "classic"])
def test_both_ladders_keep_their_invariants(agent, path, policy):
    conversation = read_session(path)
    whole = inspect_session(conversation, Options(to="claude", policy=policy), NOW).context.tokens_before
    check_invariants(shrink(conversation, whole * 2 // 3 + 1, policy, "claude"))


@pytest.mark.parametrize("agent", SOURCES)
def test_a_refusal_can_cross_to_another_process(agent):
    plan = shrink(read_session(SAMPLES[agent][0]), 1, "classic", "claude")
    crossed = pickle.loads(pickle.dumps(Unfittable("too large", plan)))
    assert (crossed.code, crossed.message, crossed.plan.history) == ("UNFITTABLE", "too large", plan.history)


@every_sample
def test_a_glance_leaves_its_folder_possible(agent, path):
    glance, conversation = agent_here(agent).glance(path), read_session(path)
    assert glance.folders is None or conversation.cwd in glance.folders
    assert glance.may_be_export or not conversation.lineage
