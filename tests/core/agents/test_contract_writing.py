"""What every agent's writer promises. The real clients' side of it is in `tests/clients`."""

import re
import shlex
from pathlib import Path

import pytest

from ctxladder_core import InputError, Kind, Options, Store, export_session, inspect_session, read_session
from ctxladder_core.agents import SOURCES, TARGETS, agent_class
from ctxladder_core.agents.kit.tools import toolbox_of
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.calls import Call, Shell
from ctxladder_core.conversation.entry import OWN_HAND_OVER
from tests.support.home import agent_here
from tests.support.sessions import CLIENTS, EARLIER, SAMPLES, export, hostile, story, texts
from tests.support.settings import with_recorded_provider

every_target = pytest.mark.parametrize("to", TARGETS)


def reader_of(to):
    return agent_class(to).variant_of or to


every_readable_target = pytest.mark.parametrize("to", [name for name in TARGETS if reader_of(name) in SOURCES])


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """An agent may write into the current folder."""
    monkeypatch.chdir(tmp_path)


@every_target
@pytest.mark.parametrize("policy", ["careful", "classic"])
def test_it_writes_one_private_file_whose_references_all_recall(tmp_path, to, policy):
    source = story("claude").save(tmp_path, EARLIER)
    before = source.read_bytes()
    written = Path(export(source, to=to, budget=30_000, policy=policy).path)
    assert source.read_bytes() == before and written.stat().st_mode & 0o077 == 0
    assert list(written.parent.glob(".ctxladder-*")) == []
    references = set(re.findall(r"ctxladder recall ([0-9a-f]{12})", written.read_text("utf-8")))
    assert references and all(Store().recall(reference) for reference in references)


@every_target
def test_it_never_overwrites(tmp_path, to):
    (out := tmp_path / "taken.jsonl").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        export(story("codex", slice(1)).save(tmp_path, EARLIER), out, to=to)
    assert out.read_text() == "mine"


@every_target
def test_deciding_writes_nothing(tmp_path, home, to):
    inspect_session(read_session(story("codex", slice(1)).save(tmp_path, EARLIER)), Options(to=to))
    assert list(home.iterdir()) == []


@every_target
def test_its_command_takes_any_folder_as_one_word(tmp_path, to):
    (folder := tmp_path / "a b\u3000$(touch x);'\u200d").mkdir()
    command = export(hostile().save(tmp_path, EARLIER), to=to, budget=30_000, cwd=str(folder)).resume_command
    assert shlex.split(command)[:3] == (["cd", str(folder), "&&"] if agent_here(to).program else [])
    assert "\x1b" not in command


@every_readable_target
@pytest.mark.parametrize("client", CLIENTS)
def test_what_it_writes_reads_back_as_the_same_conversation(tmp_path, to, client):
    source = read_session(story(client, slice(2)).save(tmp_path, EARLIER))
    inspection = inspect_session(source, Options(to=to, budget=1_000_000))
    exported = export_session(inspection, reconciled=True)
    back = read_session(exported.path)
    assert (back.provider, back.id, back.lineage.source_id) == (reader_of(to), exported.session_id, source.id)
    assert texts(back, Kind.PROMPT, Kind.REPLY) == texts(source, Kind.PROMPT, Kind.REPLY)
    flags = [[entry.failed for entry in each.entries if entry.kind is Kind.RESULT] for each in (back, source)]
    assert flags[0] == flags[1] and any(flags[0])
    notes = [text for text in texts(back, Kind.NOTE) if text.startswith(OWN_HAND_OVER)]
    assert len(notes) == (to != client)
    report = inspect_session(back).report
    assert report.export.allowed and not back.findings


@every_target
@pytest.mark.parametrize("agent", SOURCES)
def test_it_takes_a_session_of_any_agent(home, agent, to):
    with_recorded_provider(home)
    source = read_session(SAMPLES[agent][0])
    written = Path(export(source.path, to=to).path).read_text("utf-8")
    longest_word = max(re.findall(r"\w+", texts(source, Kind.PROMPT)[-1], re.ASCII), key=len)
    assert longest_word in written


@pytest.mark.parametrize("to", [name for name in TARGETS if agent_class(name).program])
def test_a_shell_command_is_written_as_an_offered_tool_and_read_as_the_same(tmp_path, to):
    target = inspect_session(read_session(SAMPLES["messages"][0]), Options(to=to)).context.target
    call = Call((Shell("printf '%s\\n' \"a`b`\" | wc -l"),), exact=True)
    encoded = target.encode(call)
    assert encoded.tool in target.tools and toolbox_of(reader_of(to)).call(encoded.tool, encoded.input) == call


@every_readable_target
def test_a_glance_shows_what_it_wrote_as_an_export(tmp_path, to):
    written = Path(export(story("claude").save(tmp_path, EARLIER), to=to, budget=30_000).path)
    glance = agent_here(reader_of(to)).glance(written)
    assert glance.may_be_export and (glance.folders is None or read_session(written).cwd in glance.folders)


@every_target
def test_it_knows_only_the_machine_that_it_is_given(tmp_path, home, to):
    (other := tmp_path / "other").mkdir()
    source, machine = story("claude").save(tmp_path, EARLIER), Machine.inside(other)
    exported = export_session(inspect_session(read_session(source, machine=machine), Options(to=to), machine=machine))
    assert Path(exported.path).is_relative_to(other) and list(home.iterdir()) == []
