"""The person's optional `config.toml`, and the accounts that it names.

An account is an agent with a folder of its own, and is named `AGENT:NAME`. An agent's usual one has the agent's name.
We read such a folder's sessions and settings, and never a credential.
"""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from ctxladder_core.agents import SOURCES, TARGETS, agent_class, agent_meant, agent_named
from ctxladder_core.agents.agent import Agent
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import decode_text, identity, read_document
from ctxladder_core.base.machine import Machine, once_per_pass
from ctxladder_core.base.text import clip, did_you_mean
from ctxladder_core.usecases.options import Options, budget_typed

_KEYS = ("order", "budget", "accounts")
_NAME = re.compile(r"\w[\w.-]{0,39}")


class Config(Struct, frozen=True):
    order: tuple[str, ...] = ()
    """The accounts that the person has chosen, the preferred first."""
    defaults: Options = field(default_factory=Options)
    """Only their budget is set."""
    folders: Mapping[str, Path] = {}
    """Of each further account."""


def config_file(machine: Machine) -> Path:
    return machine.config_folder / "config.toml"


@once_per_pass
def config_of(machine: Machine) -> Config:
    """Raises InputError, with the key that is wrong."""
    path = config_file(machine)
    return read_document(path, lambda data: _parsed(decode_text(data), machine)) if os.path.lexists(path) else Config()


def accounts_of(agents: Iterable[str], machine: Machine) -> list[str]:
    """Each agent's usual one, and then its others."""
    others = config_of(machine).folders
    return [each for agent in agents for each in (agent, *others) if each.partition(":")[0] == agent]


def account_at(agent: str, location: Path, machine: Machine) -> str:
    """The one whose folder holds a session of this agent's; or else the usual one."""
    folders = config_of(machine).folders.items()
    own = (name for name, folder in folders if name.startswith(f"{agent}:") and _holds(folder, location))
    return next(own, agent)


def agent_for(account: str, machine: Machine) -> Agent[Any]:
    """The agent as that account runs it. One that is no longer configured is taken for the usual one."""
    agent = account.partition(":")[0]
    return agent_named(agent, _machine_for(machine.as_started, account))


def target_named(name: str, machine: Machine) -> str:
    """The account that `--to` means."""
    known = accounts_of(TARGETS, machine)
    if found := next((each for each in known if each.lower() == name.lower()), None):
        return found
    advice = f"; accounts are named in {config_file(machine)}" if ":" in name else did_you_mean(name, known)
    raise InputError("BAD_OPTION", f"the target must be {' or '.join(known)}{advice}")


def variables_of(account: str, machine: Machine) -> dict[str, str]:
    """What the agent has to be started with."""
    folder, variable = config_of(machine).folders.get(account), agent_class(account.partition(":")[0]).account_variable
    unset = _unset_for(account, machine) if sys.platform == "win32" else ()  # It has no `env` to do that.
    return {variable: str(folder)} if folder and variable else dict.fromkeys(unset, "")


def as_the_account(account: str, command: list[str], machine: Machine) -> list[str]:
    unset = _unset_for(account, machine)
    return ["env", "-u", *unset, *command] if unset and sys.platform != "win32" else command


def _unset_for(account: str, machine: Machine) -> set[str]:
    """From inside another account, the usual one has to be started without that one's variable."""
    return machine.environ.keys() - agent_for(account, machine).machine.environ.keys()


def title_of(account: str) -> str:
    agent, _, name = account.partition(":")
    return f"{agent_class(agent).title} ({name})" if name else agent_class(agent).title


@once_per_pass
def _machine_for(machine: Machine, account: str) -> Machine:
    folders, variable = config_of(machine).folders, agent_class(account.partition(":")[0]).account_variable
    if not (variable and folders):
        return machine
    if account in folders:
        return machine.with_variable(variable, str(folders[account]))
    return _outside(folders.values(), variable, machine)


def _outside(folders: Iterable[Path], variable: str, machine: Machine) -> Machine:
    """Inside a further account, as in its hooks, the variable does not name the usual one."""
    named = machine.environ.get(variable)
    is_inside = named and any(_holds(folder, Path(named)) for folder in folders)
    return machine.with_variable(variable, None) if is_inside else machine


def _holds(folder: Path, location: Path) -> bool:
    return location.is_relative_to(folder) or identity(location).is_relative_to(identity(folder))


def _parsed(text: str, machine: Machine) -> Config:
    import tomllib  # Most people have no such file.

    try:
        given = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        number = re.search(r"at line (\d+)", str(error))
        key, is_setting, _ = text.split("\n")[int(number[1]) - 1].partition("=") if number else ("", "", "")
        where = f"{clip(key, 100)}: " if is_setting else ""
        raise InputError("BAD_SETTINGS", f"{where}not valid TOML: {error}") from None
    if unknown := next((key for key in given if key not in _KEYS), None):
        raise _mistake(unknown, f"is no setting{did_you_mean(unknown, _KEYS) or '; there are ' + ', '.join(_KEYS)}")
    folders = _folders(given.get("accounts", {}), machine)
    return Config(_order(given.get("order", []), folders), _budget(given.get("budget")), folders)


def _folders(accounts: object, machine: Machine) -> dict[str, Path]:
    folders: dict[str, Path] = {}
    agents = [agent for agent in SOURCES if agent_class(agent).account_variable] if accounts else []
    for typed, table in _table("accounts", accounts, "a table for each agent, such as [accounts.claude]").items():
        if (agent := agent_meant(typed)) not in agents:
            raise _mistake(f"accounts.{typed}", f"only {' and '.join(agents)} have accounts")
        for name, value in _table(f"accounts.{typed}", table, 'a table of lines such as work = "~/folder"').items():
            key, folder = f"accounts.{typed}.{name}", machine.expand(value.strip() if isinstance(value, str) else "")
            if name in _KEYS:
                raise _mistake(key, "has to stand above the first line in brackets")
            if not _NAME.fullmatch(name):
                raise _mistake(key, "a name has only letters, digits, dots and dashes")
            if not (folder.is_absolute() and str(folder).isprintable()):
                raise _mistake(key, "must be the path of a folder, from the root or from ~")
            if same := next((other for other, each in folders.items() if each == folder), None):
                raise _mistake(key, f"is the folder of {same} too")
            usual = agent_named(agent, _outside([folder], str(agent_class(agent).account_variable), machine))
            if any(_holds(folder, each) for each in usual.folders()):
                raise _mistake(key, f"holds the usual account, which needs no line and is named {agent}")
            folders[f"{agent}:{name}"] = folder
    return folders


def _table(key: str, value: object, what: str) -> dict[str, object]:
    if not isinstance(value, dict):
        raise _mistake(key, f"must be {what}")
    return value


def _order(listed: object, folders: Mapping[str, Path]) -> tuple[str, ...]:
    if not (isinstance(listed, list) and all(isinstance(each, str) for each in listed)):
        raise _mistake("order", 'must be a list of agents, such as ["claude", "codex"]')
    known = {name.lower(): name for name in (*(agent for agent in TARGETS if agent in SOURCES), *folders)}
    order = [str(Options(to=each).to).lower() for each in listed]
    if (unknown := next((name for name in order if name not in known), None)) is not None:
        advice = did_you_mean(unknown, known) or f"; there are {', '.join(known.values())}"
        raise _mistake("order", f"{clip(unknown, 60)!r} is no agent or account{advice}")
    return tuple(dict.fromkeys(known[name] for name in order))


def _budget(value: object) -> Options:
    try:
        return Options() if value is None else Options(**budget_typed(str(value)))
    except (ValueError, InputError) as error:
        raise _mistake("budget", str(error)) from None


def _mistake(key: str, sentence: str) -> InputError:
    return InputError("BAD_SETTINGS", f"{clip(key, 100)}: {sentence}", key)
