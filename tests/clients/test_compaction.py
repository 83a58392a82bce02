"""Compaction inside the real Claude Code and Pi, under tmux. Each test asserts on the request that follows it."""

import json
import re
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from ctxladder_core import Kind, Store, read_session
from ctxladder_core.usecases.project import locate_session
from tests.clients import test_opencode, test_pi_and_gemini
from tests.clients.conftest import in_tmux, strings, typed
from tests.support import long_work
from tests.support.api_rules import blocks, check_messages
from tests.support.home import agent_here
from tests.support.long_work import BURIED, FIRST_PROMPT, ORDER, fact
from tests.support.sessions import png, texts

pytestmark = pytest.mark.clients

DONE, FINISHED = "no request made", "mock-has-finished"
NEXT = "What comes next?"


class Agent:
    def __init__(self, clients):
        self.clients, self.project = clients, clients.home / "the project"

    def set_up(self, *flags):
        (self.clients.home / "bin/codex").unlink(missing_ok=True)
        self.clients.run(shlex.join(["ctxladder", "setup", "--yes", *flags]))

    def in_terminal(self, *keys, replies=(), flags="", ready="Part 29 is done"):
        """`keys` are pairs of what to wait for and what to enter then. The last is only waited for."""
        *entered, last = (ready, *keys)
        presses = [press for pair in zip(entered[::2], entered[1::2], strict=True) for press in typed(*pair)]
        start = ("step1 $", f"{self.command} {flags}\r")
        return self.clients.run_interactive(
            in_tmux(self.project), self.project, start, *presses, (last, ""), replies=list(replies)
        )

    def ask_next(self, *keys, replies=(), **more):
        """The same, and then a prompt that is answered."""
        replies = [*replies, {"when": NEXT, "say": FINISHED}]
        return self.in_terminal(*keys, NEXT, FINISHED, replies=replies, **more)

    def break_our_command(self, script=None, patience=1000):
        """The plugin runs a program that is gone; or else this script."""
        program, plugin = self.clients.home / "broken", agent_here(self.name).compaction_plugin().script
        plugin.write_text(re.sub(r'"program": "[^"]*"', f'"program": "{program}"', plugin.read_text()))
        if script:
            plugin.write_text(plugin.read_text().replace("PATIENCE_MS = 30_000", f"PATIENCE_MS = {patience}"))
            program.write_text(f"#!/bin/sh\n{script}\n")
            program.chmod(0o700)


class Claude(Agent):
    name, shell, summary_request, nearly_full = "claude", "Bash", "create a detailed summary", 190_000
    own_compaction = "Compacted"

    def __init__(self, clients):
        super().__init__(clients)
        self.project.mkdir()
        self.save(long_work.in_claude(str(self.project)))

    def save(self, session, age=timedelta(seconds=5)):
        folder = self.clients.home / ".claude/projects" / re.sub(r"\W|_", "-", str(self.project))
        folder.mkdir(parents=True, exist_ok=True)
        self.path = session.save(folder, datetime.now(UTC) - age)
        self.command = f"claude --resume {session.id} --allowedTools Bash"

    def headless(self, prompt, flags="", **script):
        return self.clients.run(f"cd '{self.project}'; {self.command} {flags} -p {shlex.quote(prompt)}", **script)


class Pi(Agent):
    name, shell, summary_request, nearly_full = "pi", "bash", "summarization assistant", 190_000
    own_compaction = "Compacted from"

    def __init__(self, clients):
        super().__init__(clients)
        self._pi = test_pi_and_gemini.Pi(clients)
        self._pi.start_with()
        self.path = long_work.in_pi(str(self.project)).save(clients.home / ".pi/agent/sessions/--project--")
        self.command = f"pi --session {self.path}"

    def headless(self, prompt, **script):
        return self.clients.run(f"cd '{self.project}'; {self.command} -p {shlex.quote(prompt)}", **script)


@pytest.fixture(params=[Claude, Pi])
def agent(request, clients):
    return request.param(clients)


@pytest.fixture
def claude(clients):
    return Claude(clients)


def check_shrunk(request):
    """It obeys the API, has no thinking, has lost the bulk and kept the person's words, and can get all back."""
    check_messages(request["messages"])
    sent = "\n".join(strings(request["messages"]))
    assert BURIED not in sent and FIRST_PROMPT in sent and "Part 29 is done." in sent
    assert sent.count("[ctxladder hand-over: compaction-") == 1
    assert ORDER not in "\n".join(said_as_the_person(request))
    recalled = [Store().recall(reference) for reference in set(re.findall(r"ctxladder recall (\w{12})", sent))]
    assert any(BURIED in text for text in recalled)
    return sent


def said_as_the_person(request):
    messages = (message for message in request["messages"] if message["role"] == "user")
    return [block["text"] for message in messages for block in blocks(message) if block["type"] == "text"]


def last_block(request, kind):
    return [block for message in request["messages"] for block in blocks(message) if block["type"] == kind][-1]


def test_ladder_shrinks_with_no_request_and_a_resumed_session_stays_so(agent):
    agent.set_up("--compact", "never")
    before = agent.path.read_bytes()
    (request,) = agent.ask_next("/ladder 20k", DONE)
    sent = check_shrunk(request)
    assert re.search(r"\d+k → ~\d+k, no request made; all of it can be searched", agent.clients.last["out"])
    assert "what a summary may have lost" not in sent, "the hook's recap would only repeat it"
    assert len(sent) < 110_000 < len(before) / 2 and agent.path.read_bytes().startswith(before)

    search = f"ctxladder search --this-project {fact(7).split()[0]}"
    resumed, searched = agent.headless(
        "Look it up.", replies=[{"when": "Look it up.", "run": search, "tool": agent.shell}]
    )
    assert FINISHED in check_shrunk(resumed) and resumed["model"] == request["model"]
    assert fact(7) in json.dumps(last_block(searched, "tool_result"))
    # We read the session as the client sends it.
    ours = texts(read_session(agent.path), Kind.PROMPT, Kind.REPLY, Kind.SUMMARY)[:-1]
    assert all(text.strip() in "\n".join(strings(searched["messages"])) for text in ours)


def test_compact_is_ours_if_always_and_its_words_steer(agent):
    agent.set_up("--compact", "always")
    (request,) = agent.ask_next("/compact keep gauge11x", DONE)
    sent = check_shrunk(request)
    assert "> keep gauge11x" in sent and fact(12) not in sent
    assert (fact(11) in sent) == (agent.name == "claude"), "a summary holds no output"


def test_by_default_the_agents_own_compaction_stays(agent):
    agent.set_up()
    summary = {"when": agent.summary_request, "say": "## Goal\nWHAT-THE-MODEL-WROTE"}
    *_, request = agent.ask_next("/compact", agent.own_compaction, replies=[summary] * 2)
    assert "WHAT-THE-MODEL-WROTE" in json.dumps(request) and "compaction-" not in json.dumps(request["messages"])


def test_in_mid_turn_the_prompt_and_the_running_step_stay_exactly(agent):
    agent.set_up("--compact", "always")
    step = {
        "when": "Count for me.",
        "think": "hm",
        "run": "seq 1 3000",
        "tool": agent.shell,
        "tokens": agent.nearly_full,
    }
    first, second = agent.in_terminal("Count for me.", FINISHED, replies=[step, {"when": "seq 1", "say": FINISHED}])
    assert DONE in agent.clients.last["out"]
    check_shrunk(second)
    assert BURIED in json.dumps(first) and any("Count for me." in text for text in said_as_the_person(second))
    assert last_block(second, "tool_use")["input"] == {"command": "seq 1 3000"}
    result = last_block(second, "tool_result")
    assert "\n".join(map(str, range(1500, 3001))) in "\n".join(strings(result))
    assert result in blocks([each for each in second["messages"] if each["role"] != "system"][-1])


def test_a_request_that_is_too_long_is_sent_again_shrunk(agent):
    agent.set_up()
    refusals = [{"when": text, "too_long": True} for text in (BURIED, agent.summary_request) for _ in range(8)]
    requests = agent.ask_next(replies=refusals)
    check_shrunk(requests[-1])
    assert said_as_the_person(requests[-1]).count(NEXT) == 1 and said_as_the_person(requests[-1])[-1] == NEXT


def test_out_of_quota_ours_takes_over_without_a_try(agent):
    agent.set_up()
    stopped = {"claude": "hit your", "pi": "Usage limit reached"}[agent.name]
    requests = agent.in_terminal("Go on now.", stopped, "/compact", DONE, replies=[{"when": "Go on now.", "out": 3600}])
    assert not any(agent.summary_request in json.dumps(each) for each in requests)
    assert read_session(agent.path).limit, "our compaction does not show that the quota is back"
    (request,) = agent.headless(NEXT)
    assert "Go on now." in check_shrunk(request)


@pytest.mark.parametrize(
    "trouble", [{"out": 3600}, {"say": "API Error: 529 overloaded"}], ids=["refused", "no summary"]
)
def test_when_the_agents_own_compaction_fails_ours_takes_over(agent, trouble):
    agent.set_up()
    agent.in_terminal("/compact", "own compaction failed", replies=[{"when": agent.summary_request, **trouble}] * 2)
    (request,) = agent.headless(NEXT)
    assert "API Error" not in check_shrunk(request)


def test_a_second_compaction_starts_from_the_originals(agent):
    agent.set_up()
    agent.headless("/ladder 2k")
    assert fact(27) not in json.dumps(texts(read_session(agent.path)))
    (request,) = agent.ask_next("/ladder 60k", DONE)
    sent = check_shrunk(request)
    assert all(long_work.prompt(turn) in sent for turn in range(30)) and fact(27) in sent


@pytest.mark.parametrize(
    ("script", "why"), [(None, "ENOENT"), ("exec sleep 60", "too long|1000 ?ms")], ids=["gone", "hung"]
)
def test_without_our_answer_the_agent_compacts_by_itself_and_says_why(agent, script, why):
    agent.set_up("--compact", "always")
    agent.break_our_command(script)
    summary = {"when": agent.summary_request, "say": "## Goal\nWHAT-THE-MODEL-WROTE"}
    *_, request = agent.ask_next("/compact", "ctxladder could not answer", replies=[summary] * 2)
    assert "WHAT-THE-MODEL-WROTE" in json.dumps(request) and re.search(why, agent.clients.last["out"])


def test_after_a_break_the_person_is_told_and_the_prompt_goes_as_it_is(agent):
    agent.set_up()
    if agent.name == "claude":
        agent.save(long_work.in_claude(str(agent.project), turns=30), age=timedelta(hours=1, minutes=5))
    else:
        long_work.in_pi(str(agent.project), turns=40).save(agent.path.parent)
    (request,) = agent.in_terminal(NEXT, FINISHED, ready="/ladder first", replies=[{"when": NEXT, "say": FINISHED}])
    assert BURIED in json.dumps(request) and said_as_the_person(request).count(NEXT) == 1


def test_a_cache_that_expires_while_claude_is_open_is_told_of(claude):
    claude.set_up()
    plugin = agent_here("claude").compaction_plugin().script
    two_hours_on = plugin.read_text().replace("(await $.clock.now())", "(await $.clock.now()) + 7_200_000")
    plugin.write_text(two_hours_on.replace("WATCH_MS = 30_000", "WATCH_MS = 1000"))
    reply = {"when": NEXT, "usage": {"cache_creation_input_tokens": 152_000}}
    assert len(claude.in_terminal(NEXT, "/ladder first", replies=[reply])) == 1
    assert claude.clients.last["out"].count("pays in full") == 1


def test_the_long_window_and_plan_mode_outlast_a_compaction_and_a_restart(claude):
    claude.set_up()
    flags = "--model 'claude-opus-4-6[1m]' --permission-mode plan"
    claude.in_terminal("Plan it.", "● ok", "/ladder 8k", DONE, "/exit", "step2 $", flags=flags)
    (request,) = claude.ask_next(ready="plan mode on")
    sent = check_shrunk(request)
    assert "(1M context)" in sent and "Plan mode" in sent and request["model"] == "claude-opus-4-6"


def test_esc_cancels_ladder_and_leaves_nothing_to_be_typed_after(claude):
    claude.set_up()
    claude.break_our_command("exec sleep 20", patience=30_000)
    start = ("step1 $", f"{claude.command}\r")
    keys = start, *typed("Part 29 is done", "/ladder"), ("/compact", "\x1b"), *typed("❯", NEXT), (FINISHED, "")
    replies = [{"when": NEXT, "say": FINISHED}]
    (request,) = claude.clients.run_interactive(in_tmux(claude.project), claude.project, *keys, replies=replies)
    assert BURIED in json.dumps(request) and "could not answer" not in claude.clients.last["out"]


def test_pi_gets_ours_when_the_turn_ends_in_which_its_own_failed(clients):
    (pi := Pi(clients)).set_up()
    step = {"when": "Count for me.", "run": "seq 1 30", "tool": "bash", "tokens": pi.nearly_full}
    pi.in_terminal("Count for me.", "own compaction failed", replies=[step, {"when": pi.summary_request, "out": 3600}])
    (request,) = pi.headless(NEXT)
    assert "Count for me." in check_shrunk(request)


def test_a_subagent_is_compacted_and_its_task_is_not_the_persons(claude):
    claude.set_up("--compact", "always")
    task = {"description": "look", "prompt": "THE-TASK", "subagent_type": "general-purpose", "run_in_background": False}
    steps = [{"when": "THE-TASK", "run": f"seq {n}00000 {n}03000"} for n in range(1, 5)]
    steps[-1]["tokens"] = claude.nearly_full
    requests = claude.headless("Delegate.", replies=[{"when": "Delegate.", "tool": "Agent", "input": task}, *steps])
    *_, shrunk, main = requests
    check_messages(shrunk["messages"])
    sent = "\n".join(strings(shrunk["messages"]))
    assert len(requests) == 7 and "101500" not in sent and "401500" in sent and BURIED in json.dumps(main)
    assert "task from the agent that started you, still open:\n> THE-TASK" in sent
    assert "person's latest" not in sent and "the person typed" not in sent
    claude.clients.run(f"cd '{claude.project}'; ctxladder search --this-project 101500")
    assert "101501" in claude.clients.last["out"]


def test_a_headless_ladder_shrinks_even_if_the_timer_is_late(claude):
    claude.set_up()
    plugin = agent_here("claude").compaction_plugin().script
    before, after = plugin.read_text().split("$.clock.after(0,")
    plugin.write_text(f"{before}$.clock.after(500,{after}")
    assert not claude.headless("/ladder 20k")
    (request,) = claude.headless(NEXT)
    check_shrunk(request)


def test_a_fork_has_none_of_the_originals_and_gets_them_from_the_store(claude):
    session = long_work.in_claude(str(claude.project))
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(40, 40)}}
    session.user([{"type": "text", "text": "See this."}, picture])
    session.say("I see it.")
    claude.save(session)
    claude.set_up()
    assert not claude.headless("/ladder 4k")
    (request,) = claude.headless("Forked.", "--fork-session")
    assert last_block(request, "image")["source"] == picture["source"]
    (fork,) = set(claude.path.parent.glob("*.jsonl")) - {claude.path}
    assert BURIED not in fork.read_text()
    claude.path.unlink()
    claude.clients.run("ctxladder exports --prune --yes")
    claude.command = f"claude --resume {fork.stem}"
    assert not claude.headless("/ladder 300k")
    (request,) = claude.headless(NEXT)
    check_messages(request["messages"])
    results = [block["content"] for each in request["messages"] for block in blocks(each) if "tool_use_id" in block]
    assert results == [long_work.output(turn) for turn in range(30)]


class OpenCode(Agent):
    """Its session is an export of ours, since only the client writes its database."""

    name = "opencode"

    def __init__(self, clients):
        super().__init__(clients)
        self._opencode = test_opencode.OpenCode(clients, 2)
        source = long_work.in_claude().save(clients.home, datetime.now(UTC) - timedelta(minutes=5))
        exported = self._opencode.export(read_session(source), budget=140_000)
        importing, _, self.command = exported.resume_command.rpartition(" && ")
        self.id = exported.session_id
        self._opencode.run(importing, keys=())


@pytest.fixture
def opencode(clients):
    return OpenCode(clients)


def test_opencode_has_ladder_and_ours_in_mid_turn(opencode):
    opencode.set_up("--compact", "always")
    step = {"when": "Count for me.", "tool": "read", "input": {"path": "seq"}, "tokens": 190_000}
    (opencode.project / "seq").write_text("one\ntwo-hundred")
    keys = "/ladder 20k", DONE, "Count for me.", FINISHED
    first, second = opencode.in_terminal(*keys, replies=[step, {"when": "two-hundred", "say": FINISHED}])
    assert "Count for me." in check_shrunk(first)
    assert "Count for me." in (sent := check_shrunk(second)) and "two-hundred" in sent
    assert len([each for each in read_session(locate_session(opencode.id)).compactions if each.store_id]) == 2


def test_opencode_gets_ours_once_its_own_has_failed(opencode):
    opencode.set_up()
    *_, request = opencode.ask_next("/compact", "own compaction failed")  # "ok" is no summary.
    check_shrunk(request)


def test_opencode_compacts_by_itself_without_our_answer(opencode):
    opencode.set_up("--compact", "always")
    opencode.break_our_command()
    summary = {"when": BURIED, "say": "## Objective\nWHAT-THE-MODEL-WROTE"}
    _, request = opencode.ask_next("/compact", "could not answer", replies=[summary])
    assert "WHAT-THE-MODEL-WROTE" in json.dumps(request)


def test_opencode_says_when_there_is_nothing_to_shrink_and_goes_on(opencode):
    opencode.set_up()
    (request,) = opencode.ask_next("/ladder 500k", "Nothing to shrink")
    assert BURIED in json.dumps(request)
