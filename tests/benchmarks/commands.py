"""`report` and `export` on large sessions."""

from functools import partial

from tests.benchmarks.measuring import cost_of, json_pass, median_of
from tests.support.commands import CTXLADDER
from tests.support.sessions import CLIENTS


def shrink(bench, command, client, megabytes):
    bench.clear_home()
    other = next(name for name in CLIENTS if name != client)
    flags = ["--json", "--budget", "100k", "--to", other, *["--reconciled"] * (command == "export")]
    return cost_of(*CTXLADDER, command, bench.session(client, megabytes), *flags)


def commands(bench):
    for client in CLIENTS:
        jobs = (partial(shrink, bench, command, client, 250) for command in ("report", "export"))
        base, *costs = median_of(9, partial(json_pass, bench.session(client, 250)), *jobs)
        for name, cost in zip(("report", "export"), costs, strict=True):
            print(f"{name}, {client}, 250 MB: {cost.seconds / base.seconds:.2f} x json.loads, {cost.megabytes} MB")


def inventory(bench):
    for client in CLIENTS:
        cost = cost_of(*CTXLADDER, "inventory", "--json", bench.session(client, 250))
        print(f"inventory --json, {client}, 250 MB: {cost.megabytes} MB")


def scaling(bench):
    for client in CLIENTS:
        for command in ("report", "export"):
            small, large = median_of(3, *(partial(shrink, bench, command, client, size) for size in (250, 2500)))
            print(f"{command}, {client}, 2.5 GB: {large.seconds / small.seconds:.1f} x 250 MB, {large.megabytes} MB")
        bench.session(client, 2500).unlink()


JOBS = (commands, inventory, scaling)
