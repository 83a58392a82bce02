"""`search` for a name, in a large session and in the store of its export."""

import json
import subprocess
from functools import partial

from tests.benchmarks.measuring import cost_of, json_pass, median_of
from tests.support.commands import CTXLADDER
from tests.support.sessions import CLIENTS

NAMES = {"rare": "no_such_function", "common": "return"}


def search(bench, megabytes=250):
    for client in CLIENTS:
        bench.clear_home()
        source = bench.session(client, megabytes)
        command = [*CTXLADDER, "export", source, "--json", "--budget", "100k", "--reconciled"]
        places = {"session": source, "store": json.loads(subprocess.check_output(command))["path"]}
        jobs = {
            f"a {kind} name in the {where}": partial(cost_of, *CTXLADDER, "search", "--in", path, name)
            for where, path in places.items()
            for kind, name in NAMES.items()
        }
        base, *costs = median_of(5, partial(json_pass, source), *jobs.values())
        for what, cost in zip(jobs, costs, strict=True):
            ratio = cost.seconds / base.seconds
            print(f"search, {client}, {megabytes} MB, {what}: {ratio:.2f} x json.loads, {cost.megabytes} MB")


JOBS = (search,)
