"""Speed and memory, as ratios within one run: `python -m tests.benchmarks.run [JOB...]`. It needs 6 GB of disk.

Each module here lists its jobs in `JOBS`. A job takes the `Bench`, and prints its figures.
"""

import argparse
import os
import pkgutil
import shutil
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.make_session import make_session
from tests.support.home import scratch_home


class Bench:
    """A scratch folder with a home in it, and sessions of any size."""

    def __init__(self, folder, real_sessions):
        self.folder, self.real_sessions = folder, real_sessions
        self.home = folder / "home"

    def session(self, client, megabytes):
        path = self.folder / f"{client}-{megabytes}.jsonl"
        if not path.exists():
            make_session(client, megabytes, path)
        return path

    def clear_home(self):
        shutil.rmtree(self.home, ignore_errors=True)


def main():
    modules = (import_module(f"{__package__}.{each.name}") for each in pkgutil.iter_modules([Path(__file__).parent]))
    jobs = {job.__name__: job for module in modules for job in getattr(module, "JOBS", ())}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=jobs, help=", ".join(jobs))
    parser.add_argument("--sessions", type=Path, metavar="FOLDER", help="real sessions, for `everyday`")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.sessions)
        os.environ.update(scratch_home(bench.home))
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        for name in arguments.jobs:
            jobs[name](bench)


if __name__ == "__main__":
    main()
