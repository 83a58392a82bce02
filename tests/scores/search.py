"""Scores `search`: with a probe's question as the query, how often is a quote that answers it in the excerpts?

    python -m tests.scores.search [--questions held_out] FOLDER

Each session is searched as it is, and as an export of a tenth of its size once the source is deleted.
"""

import argparse
import os
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from ctxladder_core import inspect_session, read_session
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.project import Project
from ctxladder_core.usecases.search import search_sessions
from tests.scores.probes import add_case_options, cases, plain
from tests.support.home import here, scratch_home
from tests.support.sessions import export


def answered(session, probes):
    count = 0
    for probe in probes:
        excerpts = [
            plain(match.text)
            for match in search_sessions([session], probe.question, Project(SessionIndex(here()))).matches
        ]
        count += any(quote in excerpt for quote in probe.quotes for excerpt in excerpts)
    return count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_case_options(parser)
    options = parser.parse_args()
    counts = Counter()
    with TemporaryDirectory() as scratch:
        os.environ.update(scratch_home(Path(scratch)))
        for case in cases(options.folder, options.questions):
            (path := Path(scratch, case.path.name)).write_bytes(b"\n".join([*case.lines, b""]))
            source = read_session(path)
            counts.update(probes=len(case.probes), source=answered(source, case.probes))
            exported = export(path, budget=inspect_session(source).context.tokens_before // 10)
            path.unlink()
            counts.update(export=answered(read_session(exported.path), case.probes))
    for where in ("source", "export"):
        print(f"{where}: {counts[where]} of {counts['probes']}, {counts[where] / counts['probes']:.0%}")


if __name__ == "__main__":
    main()
