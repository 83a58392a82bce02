"""Finds the files in a patch, and the commands in a script that calls tools."""

import re

PATCH_START = "*** Begin Patch"

# A patch may be inside a JavaScript string, where a line ends in a backslash and an n.
_PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\r\\\"]*(?:\\(?!n)[^\n\r\\\"]*)*)")
_SCRIPTED_COMMAND = re.compile(r"""\bcmd"?\s*:\s*(?:"((?:[^"\\]++|\\.)*+)"|`([^`]*)`|'([^']*)')""")


def patched_files(text: str) -> list[str]:
    return list(dict.fromkeys(_PATCHED_FILE.findall(text)))


def scripted_commands(text: str) -> list[str]:
    commands = ("".join(quoted) for quoted in _SCRIPTED_COMMAND.findall(text))
    return [command.replace('\\"', '"').replace("\\\\", "\\") for command in commands]
