"""`ctxladder capsule verify`: checks a capsule as its consumer."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ctxladder_core.facade.protocols import verify_capsule_file
from ctxladder_tui.cli.output import emit


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")


def run(arguments: Namespace) -> int:
    digest = verify_capsule_file(arguments.file).capsule_hash
    emit(arguments.json, {"valid": True, "capsuleHash": digest}, [f"{arguments.file}: valid, {digest}"])
    return 0
