"""`ctxladder redact`: a copy of a session for a bug report."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ctxladder_core.facade.basics import locate_session
from ctxladder_core.facade.sessions import redact_session
from ctxladder_tui.cli.flags import SESSION_HELP
from ctxladder_tui.cli.output import emit


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help=SESSION_HELP)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="where to write the copy")


def run(arguments: Namespace) -> int:
    copy, *earlier = map(str, redact_session(locate_session(arguments.session), arguments.out))
    lines = [f"Wrote {copy}, with the same records and sizes and none of the content."]
    lines += [f"It builds on {path}; keep the two together." for path in earlier]
    emit(arguments.json, {"path": copy, "ancestors": earlier}, lines)
    return 0
