"""Fuzzes for as long as it is told: `python -m tests.fuzz readers|plans [MINUTES]`. Any traceback or hang fails it."""

import json
import sys
import time
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxladder_core import (
    CtxladderError,
    check_plan,
    evaluate_gate,
    parse_gate_request,
    parse_inventory,
    parse_plan,
    take_snapshot,
    verify_capsule,
)
from tests.support.mutations import SEEDS, exercise, mutations
from tests.support.sessions import vectors

batch = settings(
    max_examples=200, deadline=timedelta(seconds=10), database=None, suppress_health_check=list(HealthCheck)
)


def damaged(value):
    data = json.dumps(value).encode()
    return st.just(data) | mutations(data)


@batch
@given(st.sampled_from(SEEDS).flatmap(mutations))
def readers(data):
    with TemporaryDirectory() as folder:
        exercise(data, Path(folder))


@batch
@given(st.sampled_from(vectors("plans")), st.sampled_from(vectors("gate")), st.data())
def plans(planned, gated, data):
    plan, inventory, request, capsule = (
        data.draw(damaged(value))
        for value in (planned["plan"], planned["inventory"], gated["request"], gated["expect"].get("capsule"))
    )
    for step in (
        lambda: take_snapshot(parse_inventory(inventory)),
        lambda: check_plan(parse_plan(plan), take_snapshot(parse_inventory(inventory))),
        lambda: evaluate_gate(parse_gate_request(request)),
        lambda: verify_capsule(capsule),
    ):
        try:
            step().to_json()
        except CtxladderError as error:
            assert error.code and error.message


if __name__ == "__main__":
    target, minutes = {"readers": readers, "plans": plans}[sys.argv[1]], float(*sys.argv[2:] or [10])
    end, batches = time.monotonic() + 60 * minutes, 0
    while time.monotonic() < end:
        target()
        batches += 1
    print(f"{sys.argv[1]}: about {batches * 200:,} cases in {minutes:g} minutes, with no traceback and no hang")
