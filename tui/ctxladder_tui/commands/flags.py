"""From flags to the core's options."""

from argparse import Namespace
from dataclasses import fields, replace

from ctxladder_core.options import Options

_FILES = ("plan", "inventory", "worker")


def plain_options(arguments: Namespace) -> Options:
    """The options that need no file."""
    names = {field.name for field in fields(Options)}.difference(_FILES)
    given = {name: value for name, value in vars(arguments).items() if name in names}
    return Options(**given, store=not getattr(arguments, "no_store", False))


def all_options(arguments: Namespace) -> Options:
    options = plain_options(arguments)
    paths = {name: path for name in _FILES if (path := getattr(arguments, name, None))}
    if not paths:
        return options
    # These load the protocol models, which a screen without such files must not wait for.
    from ctxladder_core.files.protocol_files import read_gate_request, read_inventory, read_plan_text

    readers = {"plan": read_plan_text, "inventory": read_inventory, "worker": read_gate_request}
    return replace(options, **{name: readers[name](path) for name, path in paths.items()})  # type: ignore[arg-type]
