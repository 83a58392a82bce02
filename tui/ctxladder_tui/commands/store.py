"""The commands of the store of removed content."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ctxladder_core.files.store import Store
from ctxladder_core.wording import counted
from ctxladder_tui.commands.output import emit
from ctxladder_tui.harmless import harmless


def recall(arguments: Namespace) -> int:
    lines = _chosen_lines(arguments)
    if arguments.json:
        emit(True, {"ref": arguments.reference, "text": b"".join(lines).decode()}, ())
    elif sys.stdout.isatty():
        for line in lines:
            print(harmless(line.decode()).removesuffix("\n"))
    else:
        sys.stdout.buffer.writelines(lines)
    return 0


def _chosen_lines(arguments: Namespace) -> Iterator[bytes]:
    first, last = arguments.lines or (1, None)
    chosen = 0
    for number, line in islice(enumerate(Store().recall_lines(arguments.reference), 1), first - 1, last):
        if not arguments.grep or arguments.grep.search(line.decode()):
            chosen += 1
            yield b"%d:%b" % (number, line) if arguments.line_numbers else line
    if not chosen and (arguments.grep or arguments.lines):
        print("ctxladder: no line matches", file=sys.stderr)


def forget(arguments: Namespace) -> int:
    session_id = arguments.session
    if Path(session_id).is_file():
        from ctxladder_core.files.session_file import read_session

        session_id = read_session(session_id).id
    gone = Store().forget(session_id)
    sentence = f"Forgot {counted(gone.deleted, 'text')} of the export {gone.session_id}."
    shared = [f"Other exports still hold {gone.still_shared:,} more."] if gone.still_shared else []
    data = {"sessionId": gone.session_id, "deleted": gone.deleted, "stillShared": gone.still_shared}
    emit(arguments.json, data, [sentence, *shared])
    return 0
