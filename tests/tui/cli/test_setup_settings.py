"""Whatever an agent's plugin commands do to the settings, the person loses nothing."""

import json
import signal
import sys

import pytest

from tests.support.commands import spawn
from tests.support.settings import write_files

RULES = ["Bash(rm -rf *", "Read(./secrets/**)"]
THEIRS = {"permissions": {"deny": RULES}, "hooks": {"Stop": [{"command": "x", "mine": 1}]}, "env": {"A": 1}}
_CLIENT = """#!{python}
import json, os, signal, sys, time
path = os.environ["CLAUDE_CONFIG_DIR"] + "/settings.json"
settings = json.load(open(path))
settings["permissions"]["deny"] = [rule for rule in settings["permissions"]["deny"] if rule.endswith(")")]
settings["hooks"]["Stop"][0].pop("mine", None)
settings["env"]["A"] = "1"
settings["enabledPlugins"] = {{"ctxladder@ctxladder": True}} if "install" in sys.argv else {{}}
with open(path, "w") as file:
    json.dump(settings, file)
{ending}
"""


@pytest.fixture
def settings(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home / "bin"))
    write_files(home, {".claude/settings.json": json.dumps(THEIRS)})
    install_client(home)
    return home / ".claude/settings.json"


def install_client(home, ending=""):
    write_files(home, {"bin/claude": _CLIENT.format(python=sys.executable, ending=ending)})
    (home / "bin/claude").chmod(0o700)


def theirs_in(settings):
    now = json.loads(settings.read_text())
    return {"permissions": {"deny": now["permissions"]["deny"]}, "hooks": now["hooks"], "env": now["env"]}


def test_what_a_command_drops_is_put_back_and_later_changes_stay(cli, settings):
    cli("setup", "--yes")
    installed = json.loads(settings.read_text())
    assert theirs_in(settings) == THEIRS and installed["enabledPlugins"]
    installed["permissions"]["deny"].append("Bash(curl *")
    settings.write_text(json.dumps(installed))
    assert cli("setup", "--remove", "--yes", "--json").json["keptCopies"] == []
    assert json.loads(settings.read_text()) == THEIRS | {"permissions": {"deny": [*RULES, "Bash(curl *"]}}


@pytest.mark.parametrize("flags", [(), ("--remove",)])
@pytest.mark.parametrize("stop", [None, "SIGINT", "SIGTERM", "SIGHUP"])
def test_nothing_is_lost_if_a_command_fails_or_is_interrupted(cli, home, settings, flags, stop):
    if flags:
        cli("setup", "--yes")
    install_client(home, f"os.kill(os.getppid(), signal.{stop}); time.sleep(9)" if stop else "sys.exit(1)")
    # A shell starts a background job with this signal ignored.
    assert spawn("setup", "--yes", *flags, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)).status != 0
    assert theirs_in(settings) == THEIRS


@pytest.mark.parametrize("flags", [(), ("--remove",)])
def test_the_next_run_mends_what_a_killed_one_could_not(cli, home, settings, flags):
    install_client(home, "os.kill(os.getppid(), signal.SIGKILL)")
    spawn("setup", "--yes")
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"theme": "dark"}))
    install_client(home)
    assert RULES[0] in cli("setup", "--yes", *flags).out
    assert theirs_in(settings) == THEIRS and json.loads(settings.read_text())["theme"] == "dark"


def test_removal_keeps_the_only_copy_of_a_rule_without_putting_it_back(cli, settings):
    cli("setup", "--yes")
    settings.write_text(settings.read_text().replace(f'"{RULES[0]}",', ""))
    out = cli("setup", "--remove", "--yes").out
    (kept,) = settings.parent.glob("settings.json.before-*")
    assert str(kept) in out and json.loads(kept.read_text()) == THEIRS and RULES[0] not in settings.read_text()
