"""Authorization of long chains of units."""

import gc
import json
import time

from ctxladder_core import check_plan, parse_inventory, parse_plan, take_snapshot
from tests.benchmarks.measuring import median_of


def authorization(bench):
    def chain(count):
        unit = {"kind": "PLAN", "content": "", "source": {"type": "model"}, "authority": "DERIVED"}
        links = ([{"unitId": f"cu_s_{number:06}", "relation": "depends_on"}] * bool(number) for number in range(count))
        inventory = {"sessionId": "s", "units": [unit | {"dependencies": link} for link in links]}
        snapshot = take_snapshot(parse_inventory(json.dumps(inventory)))
        decisions = [
            {"unitId": each.id, "action": "EVICT", "importance": "low", "reason": "r"} for each in snapshot.units[:-1]
        ]
        plan = parse_plan(
            {
                "schemaVersion": 1,
                "planId": "plan_1",
                "inventory": snapshot.inventory.to_json(),
                "decisions": decisions,
            }
        )

        def job():
            gc.freeze()
            start = time.process_time()
            check_plan(plan, snapshot)
            return time.process_time() - start

        return job

    small, large = median_of(5, chain(1_000), chain(10_000))
    print(f"authorization of a chain of 10,000: {large / small:.1f} x that of 1,000")


JOBS = (authorization,)
