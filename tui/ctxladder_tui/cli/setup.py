"""The commands that put ctxladder into other programs: `setup` into the agents, and `completion` into a shell."""

import json
import signal
import subprocess
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from argcomplete import autocomplete
from argcomplete.completers import FilesCompleter
from argcomplete.shell_integration import shellcode

from ctxladder_core.base.machine import Machine
from ctxladder_core.base.shells import command_line
from ctxladder_core.base.text import clip
from ctxladder_core.usecases.options import LAST, TARGET_NAMES, When
from ctxladder_core.usecases.plugins import Plugins
from ctxladder_core.usecases.setup import AgentSetup, SettingChange, Setup
from ctxladder_tui.cli.arguments import NAMES, command_parser, inspector_parser
from ctxladder_tui.cli.printed import agrees, emit, say
from ctxladder_tui.launching import STOPS, handling
from ctxladder_tui.programs import invocation, this_program

_FAILED = 1
_PATIENCE = 120
_COMPACTS = {
    When.FALLBACK: "ctxladder also takes over when the agent's own compaction cannot work.",
    When.ALWAYS: "Every other compaction is ctxladder's too.",
    When.NEVER: "Every other compaction stays the agent's own.",
}


def add_setup_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--compact",
        choices=list(map(str, When)),
        help="when to compact in the agent's place, besides on /ladder (default: fallback, or what you chose before)",
    )
    parser.add_argument("--remove", action="store_true", help="put back what was there")
    parser.add_argument("--yes", action="store_true", help="do not ask")


def run_setup(arguments: Namespace) -> int:
    machine: Machine = arguments.machine
    setup = Setup(str(this_program()), arguments.remove, machine)
    when = When(arguments.compact) if arguments.compact else None
    plugins = Plugins(str(this_program()), arguments.remove, when, partial(_version_of, machine), machine)
    commands = [command for agent in setup.agents for command in agent.commands]
    has_files = any(agent.write or agent.delete for agent in plugins.agents)
    has_work = bool(commands) or has_files or any(agent.changes for agent in setup.agents)
    if has_work and not arguments.json:
        say(_plan(setup, plugins, arguments.remove, machine))
    applied = has_work and (arguments.yes or (not arguments.json and agrees("Go ahead?")))
    failures: list[str] = []
    if applied:
        setup.begin()
        with handling(STOPS, signal.default_int_handler):  # Like Ctrl-C, so that the settings are mended first.
            for command in (command for command in commands if machine.program(command[0])):
                with setup.guarding_settings():
                    failures += filter(None, [_failure_of(command, machine)])
        setup.finish(all_succeeded=not failures)
        plugins.apply()
    left = [command_line(command) for command in commands if not machine.program(command[0])]
    data = {
        "applied": applied,
        "pluginFolder": str(setup.plugin_folder),
        "agents": setup.agents,
        "compact": plugins.when,
        "plugins": plugins.agents,
        "notRun": left,
        "failures": failures,
        "keptCopies": [str(path) for path in setup.kept_copies],
    }
    nothing = "Nothing was changed." if has_work else "Nothing is installed."
    emit(
        arguments.json,
        data,
        _outcome(setup, plugins, arguments.remove, failures, left, machine) if applied else [nothing],
    )
    return _FAILED if failures else 0


def _version_of(machine: Machine, program: str, account_variable: str | None) -> str:
    """The client gets an empty account, so that a preview cannot change its settings."""
    with TemporaryDirectory(prefix="ctxladder-") as folder:
        environ = {**machine.environ, **({account_variable: folder} if account_variable else {})}
        try:
            done = subprocess.run(
                **invocation([program, "--version"], environ),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PATIENCE,
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
    return "" if done.returncode else (done.stdout or done.stderr).decode(errors="replace").strip()


def _failure_of(command: list[str], machine: Machine) -> str | None:
    try:
        done = subprocess.run(
            **invocation(command, machine.environ), stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{command_line(command)}: {error}"
    said = (done.stderr or done.stdout).decode(errors="replace")
    return (
        f"{command_line(command)}: {clip(said[-600:], 600) or f'status {done.returncode}'}" if done.returncode else None
    )


def _plan(setup: Setup, plugins: Plugins, remove: bool, machine: Machine) -> Iterator[str]:
    yield f"{'Delete' if remove else 'Write'} the plugin with the hooks in {setup.plugin_folder}"
    yield from () if remove else (f"  write {setup.plugin_folder / name}" for name in setup.plugin_files)
    steps = {agent.title: list(_steps(agent, machine)) for agent in setup.agents}
    for plugin in plugins.agents:
        own = steps.setdefault(plugin.title, [])
        own += [*(f"  write {path}" for path in plugin.write), *(f"  delete {path}" for path in plugin.delete)]
        own += [f"  no /ladder: {plugin.note}"] if plugin.note else []
    for title, lines in steps.items():
        yield from ("", title, *lines) if lines else ()
    if any(plugin.write for plugin in plugins.agents):
        yield from ("", "/ladder shrinks a session in place.", f"{_COMPACTS[plugins.when]} (--compact {plugins.when})")
    if not remove:
        yield from ("", "The hooks and the status line warn of a full window, a low quota, or work that has moved on.")
    yield ""


def _steps(agent: AgentSetup, machine: Machine) -> Iterator[str]:
    for command in agent.commands:
        deed = "run" if machine.program(command[0]) else "skip, since it is not on the PATH:"
        yield f"  {deed} {command_line(command)}"
    if agent.settings_file:
        yield f"  {'change' if agent.changes else 'leave'} {agent.settings_file}"
    for change in agent.changes:
        yield from (f"    {line}" for line in _difference(change))


def _difference(change: SettingChange) -> Iterator[str]:
    old, new = (side if isinstance(side, list) else [side] for side in (change.before, change.after))
    for sign, values, others in (("-", old, new), ("+", new, old)):
        shown = (value for value in values if value is not None and value not in others)
        yield from (f"{sign} {change.key}: {value if isinstance(value, str) else json.dumps(value)}" for value in shown)


def _outcome(
    setup: Setup, plugins: Plugins, remove: bool, failures: list[str], left: list[str], machine: Machine
) -> Iterator[str]:
    yield from (f"Failed: {failure}" for failure in failures)
    yield from (f"The settings held more before `setup`. They are kept in {path}" for path in setup.kept_copies)
    if left:
        yield "Run these yourself, if you use that agent:"
        yield from (f"  {command}" for command in left)
    if not remove and not machine.program("ctxladder"):
        yield "ctxladder is not on the PATH. Put it there, so that a model can search and recall."
    yield from (agent.note for agent in setup.agents if agent.note and machine.program(agent.commands[0][0]))
    if titles := [agent.title for agent in plugins.agents if agent.write]:
        yield f"/ladder is now in {', '.join(titles)}."
    done = "Removed." if remove else "Installed, for new sessions. `ctxladder setup --remove` takes it out."
    yield "The rest is done." if failures else done


def add_completion_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh", "powershell"))


def run_completion(arguments: Namespace) -> int:
    script = shellcode(["ctxladder"], shell=arguments.shell)
    if arguments.json:
        emit(True, {"script": script}, ())
    else:
        print(script)
    return 0


def complete(machine: Machine) -> None:
    """It ends the process. Only the command that has been typed is loaded."""
    line = machine.environ.get("COMP_LINE", "")
    _, *typed = line.split() or [""]
    is_chosen = bool(typed) and typed[0] in NAMES and (len(typed) > 1 or line.endswith(" "))
    parser = command_parser([NAMES[typed[0]]]) if is_chosen else inspector_parser()

    def values(prefix: str, action: Action, **_: Any) -> list[str]:
        if action.metavar in ("FILE", "DIR") or "/" in prefix:
            return list(FilesCompleter()(prefix))
        if action.metavar not in ("SESSION", "AGENT", "AGENT[:ACCOUNT]"):
            return []
        from ctxladder_core.usecases.accounts import accounts_of
        from ctxladder_core.usecases.finding import SessionIndex

        if action.metavar != "SESSION":
            return accounts_of(TARGET_NAMES, machine)
        # With nothing typed, thousands of ids would bury the commands.
        listings = SessionIndex(machine).listings() if is_chosen or prefix else []
        return [*([] if is_chosen else NAMES), LAST, *(listing.id for listing in listings)]

    autocomplete(parser, always_complete_options=False, default_completer=values)  # type: ignore[arg-type]
