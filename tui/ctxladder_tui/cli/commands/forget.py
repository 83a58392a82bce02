"""`ctxladder forget`: deletes what one export stored."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ctxladder_core.facade.basics import counted
from ctxladder_core.facade.sessions import read_session
from ctxladder_core.facade.store import Store
from ctxladder_tui.cli.output import emit


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="the id of the exported session, or its file")


def run(arguments: Namespace) -> int:
    session_id = arguments.session
    if Path(session_id).is_file():
        session_id = read_session(session_id).id
    gone = Store().forget(session_id)
    sentence = f"Forgot {counted(gone.deleted, 'text')} of the export {gone.session_id}."
    shared = [f"Other exports still hold {gone.still_shared:,} more."] if gone.still_shared else []
    data = {"sessionId": gone.session_id, "deleted": gone.deleted, "stillShared": gone.still_shared}
    emit(arguments.json, data, [sentence, *shared])
    return 0
