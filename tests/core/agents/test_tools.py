"""What the calls and results of Claude Code and Codex mean, and how each agent would have written them."""

import json
import random
import subprocess

import pytest

from ctxladder_core.agents.kit.tools import read_patch, toolbox_of, write_patch
from ctxladder_core.conversation.calls import (
    Ask,
    Call,
    Delegate,
    Edit,
    Output,
    Read,
    Replacement,
    Search,
    Shell,
    Task,
    TaskState,
    Todo,
    TodoChange,
    Write,
)
from tests.support.home import agent_here

TOOLBOX = toolbox_of("claude")
LS = Shell("ls")
FIX = Edit((Replacement("a.py", "def f():\n    return 1\n", "def f():\n    return 2\n"),))
HUNK = "*** Update File: a.py\n@@\n def f():\n-    return 1\n+    return 2"
DONE = Todo((Task("Test", TaskState.COMPLETED),))
REFUSED = "The user doesn't want to proceed with this tool use. The tool use was rejected."
SCRIPT_ENDED = "Script completed\nWall time 0.2 seconds\nOutput:\n\n"


def patch(body):
    return f"*** Begin Patch\n{body}\n*** End Patch"


@pytest.mark.parametrize(
    ("tool", "arguments", "actions", "exact"),
    [
        ("Bash", {"command": "ls", "description": "List", "timeout": 5}, [LS], True),
        ("Bash", {"command": "ls", "run_in_background": True}, [LS], False),
        ("PowerShell", {"command": "ls"}, [LS], False),
        ("Bash", {"command": 7}, [], False),
        ("Read", {"file_path": "a", "offset": 3, "limit": 2}, [Read("a", 3, 2, numbered=True)], True),
        ("Read", {"file_path": "a.pdf"}, [Read("a.pdf", numbered=True)], False),
        ("Write", {"file_path": "a", "content": ""}, [Write("a", "")], True),
        ("Grep", {"pattern": "x", "output_mode": "content", "-i": True}, [Search("x")], False),
        ("TodoWrite", {"todos": [{"content": "Test", "status": "completed"}, 3]}, [DONE], True),
        ("TaskUpdate", {"taskId": "2", "status": "deleted"}, [TodoChange(Task("", TaskState.CANCELLED, "2"))], False),
        ("Agent", {"description": "Review", "prompt": "…"}, [Delegate("Review")], False),
        ("AskUserQuestion", {"questions": []}, [Ask()], False),
        ("exec_command", {"cmd": "ls", "workdir": "/a", "yield_time_ms": 9}, [Shell("ls", "/a")], True),
        ("exec_command", {"cmd": "ls", "tty": True}, [LS], False),
        ("shell", {"command": ["bash", "-lc", "ls"]}, [LS], True),
        ("shell", {"command": ["cat", "a b"]}, [Shell("cat 'a b'")], True),
        ("shell", {"command": ["apply_patch", patch(HUNK)]}, [FIX], True),
        ("update_plan", {"plan": [{"step": "Test", "status": "completed"}]}, [DONE], True),
        ("wait_agent", {"targets": ["1"]}, [Delegate()], False),
        ("apply_patch", patch(HUNK), [FIX], True),
        ("apply_patch", patch(HUNK.replace("@@", "@@ class A:")), [FIX], False),
        ("apply_patch", patch(HUNK.replace("@@", "*** Move to: b.py\n@@")), [FIX], False),
        ("apply_patch", patch(f"*** Delete File: b\n{HUNK}"), [FIX], False),
        ("apply_patch", patch("*** Add File: b\n+x\n+"), [Write("b", "x\n\n")], True),
        ("exec", "const r = await tools.exec_command({cmd: 'ls',});\ntext(r.output); // Look", [LS], True),
        ("exec", f"const patch = {json.dumps(patch(HUNK))};\ntext(await tools.apply_patch(patch));", [FIX], True),
        ("exec", 'text(await tools.exec_command({"cmd":"\\ud83d\\ude00\\n"}))', [Shell("😀\n")], True),
        ("exec", 'const r = await tools.exec_command({cmd:"ls"}); text(r.output.slice(0, 9))', [LS], False),
        ("exec", 'await tools.exec_command({cmd:"ls"}); await tools.mcp__deploy({})', [LS], False),
        ("exec", 'for (const _ of x) await tools.exec_command({cmd:"ls"})', [LS], False),
        ("exec", "await tools.exec_command({cmd:`rm ${name}`})", [], False),
        ("exec", 'const cmd = "ls" + x; await tools.exec_command({cmd})', [], False),
        ("exec", "text('tools.exec_command({cmd:\"ls\"})')", [], False),
    ],
)
def test_a_call_is_exact_only_if_its_actions_are_all_that_it_does(tool, arguments, actions, exact):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    assert TOOLBOX.call(tool, text) == Call(tuple(actions), exact)


@pytest.mark.parametrize(
    ("tool", "text", "output"),
    [
        ("Bash", "Exit code 2\nno such file\nShell cwd was reset to /a", Output("no such file", 2)),
        ("Bash", "(Bash completed with no output)", Output("")),
        ("Read", "Exit code 2\n\n<system-reminder>\nMind.\n</system-reminder>\n", Output("Exit code 2")),
        ("Bash", "<system-reminder>\na\n</system-reminder>\nb", Output("<system-reminder>\na\n</system-reminder>\nb")),
        ("Edit", "<tool_use_error>Not read yet.</tool_use_error>", Output("Not read yet.")),
        ("Bash", f"{REFUSED} STOP what you are doing.", Output("", declined=True)),
        ("Edit", f"{REFUSED} To tell you how to proceed, the user said:\nNot prod", Output("Not prod", declined=True)),
        ("Agent", "Found it.\nagentId: a1 (to continue)\n<usage>tool_uses: 6</usage>", Output("Found it.")),
        ("Agent", "Async agent launched successfully. (…)", Output("", running=True)),
        ("exec_command", "Command: 'a\nb'\nChunk ID: 1\nProcess exited with code 1\nOutput:\n x", Output(" x", 1)),
        ("write_stdin", "Chunk ID: 1\nProcess running with session ID 7\nOutput:\n", Output("", running=True)),
        ("exec_command", "exec command rejected by user", Output("", declined=True)),
        ("apply_patch", '{"output":"Success.\\n","metadata":{"exit_code":0}}', Output("Success.\n", 0)),
        ("exec", f"{SCRIPT_ENDED}  x\nexit=3", Output("  x", 3)),
        ("wait", SCRIPT_ENDED + json.dumps({"chunk_id": "a", "exit_code": 1, "output": "}\n"}), Output("}\n", 1)),
        ("exec", "Script running with cell ID 2\nWall time 9 seconds\nOutput:\n", Output("", running=True)),
        ("wait_agent", '{"status":{"1":{"completed":"Found\\nit."}},"timed_out":false}', Output("Found\nit.")),
    ],
)  # fmt: skip
def test_a_result_loses_only_its_wrapping(tool, text, output):
    assert TOOLBOX.output(tool, text) == output


@pytest.mark.parametrize(("agent", "model"), [("claude", None), ("codex", "gpt-5.5"), ("codex", "gpt-6.1-sol")])
@pytest.mark.parametrize("action", [Shell('echo "é\\n" `a` ${b}\nls'), FIX, Write("a b", "x\n\n y\n")])
def test_an_encoded_call_is_an_offered_tool_and_means_the_same(agent, model, action):
    tools = agent_here(agent).tools
    encoded = tools.encode(Call((action,), exact=True), model)
    assert encoded.tool in tools.offered(model)
    assert TOOLBOX.call(encoded.tool, encoded.input) == Call((action,), exact=True)
    assert tools.encode(Call((action,)), model) is None


@pytest.mark.parametrize(
    "action",
    [
        Edit((Replacement("a", "part of a line", "other"),)),
        Edit((Replacement("a", "a\nb", "c", everywhere=True),)),
        Edit((Replacement("a", "a\n", "joined to the next"),)),
        Write("a", "no final newline"),
    ],
)
def test_no_patch_stands_for_what_a_patch_cannot_do(action):
    assert write_patch([action]) is None


@pytest.mark.parametrize(
    ("agent", "action", "printed"),
    [
        ("codex", Read("it's/-a", 2, 1), "two\n"),
        ("codex", Read("it's/-a", 3, numbered=True), "     3\tthree\n"),
        ("claude", Shell("ls # all", "it's"), "-a\n"),
        ("claude", Shell("cat - ./-a <<E\nzero\nE", "it's"), "zero\none\ntwo\nthree\n"),
    ],
)
def test_a_command_that_we_write_does_what_it_stands_for(tmp_path, agent, action, printed):
    (tmp_path / "it's").mkdir()
    (tmp_path / "it's/-a").write_text("one\ntwo\nthree\n")
    encoded = agent_here(agent).tools.encode(Call((action,), exact=True), None)
    (shell,) = TOOLBOX.call(encoded.tool, encoded.input).actions
    assert subprocess.check_output(shell.command, shell=True, cwd=tmp_path, text=True) == printed


def test_a_patch_gives_back_any_lines():
    choose = random.Random(1).choices
    lines = ["", " ", "a", "+b", "-c", "@@", "*** End Patch", "*** Add File: x", "\td\r"]
    for _ in range(300):
        old, new = ("".join(f"{line}\n" for line in choose(lines, k=count)) for count in (3, 4))
        actions = (Edit((Replacement("a", old, new),)), Write("b", new))
        assert read_patch(write_patch(actions)) == Call(actions, exact=True)


def test_no_script_breaks_the_reader():
    choose = random.Random(1).choices
    parts = ["tools.exec_command(", "tools.apply_patch(", "const a", "cmd", "a", "²", *"={}[]():,;\"'`\\1", "/*", "\\u"]
    for _ in range(2000):
        call = TOOLBOX.call("exec", "".join(choose(parts, k=9)))
        assert call.actions or not call.exact
