"""Seeded random sessions, and what must hold for any shrink of any session."""

from random import Random

from ctxladder_core import Kind, Unfittable, plan_conversation_context, target_for
from ctxladder_core.conversation.entry import LEDGER_TOOL
from ctxladder_core.shrink.stand_ins import all_originals
from ctxladder_demo.project import RETRY, test_run, worker_log
from tests.support.sessions import RECORDERS, png

ADDING = ("hand-over", "translate-calls")
_LONGEST_MARKER = 120
_OUTPUTS = ("", "ok", RETRY, test_run("FAILED tests/test_retry.py"), worker_log(1, 120, "boom"), "字" * 3000)


def random_session(seed):
    random = Random(seed)
    session = RECORDERS[random.choice(sorted(RECORDERS))]("test")
    for turn in range(random.randint(1, 9)):
        session.prompt(f"prompt {turn} " + "with more words " * random.choice((0, 3, 150)))
        for _ in range(random.randint(0, 7)):
            random.choice(_MOVES)(session, random)
        if random.random() < 0.85:
            session.say(f"answer {turn} " + "and the reason why. " * random.choice((0, 60)))
        if random.random() < 0.12:
            session.compact("The summary. " * random.choice((1, 200)))
    return session


def _output(random):
    return random.choice(_OUTPUTS) + str(random.randint(0, 3))


def _parallel(session, random):
    calls = [session.start(f"job {number}") for number in range(3)]
    for call in random.sample(calls, random.choice((2, 3, 3))):
        session.finish(call, _output(random))


def _screenshot(session, random):
    call, data = session.start("screenshot"), png(400, 300)
    if isinstance(session, RECORDERS["claude"]):
        session.finish(call, [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}])
    else:
        image = {"type": "input_image", "image_url": f"data:image/png;base64,{data}"}
        session.item(type="function_call_output", call_id=call, output=[image])


_MOVES = (
    lambda session, random: session.run(f"make {random.randint(0, 4)}", _output(random), random.random() < 0.3),
    lambda session, random: session.read(f"src/{random.randint(0, 2)}.py", _output(random)),
    lambda session, random: session.edit(f"src/{random.randint(0, 2)}.py", "old", _output(random)),
    lambda session, random: session.plan({f"step {random.random()}": "pending"}),
    lambda session, random: session.say("Looking into it.", final=False),
    lambda session, random: session.think("Hm."),
    _parallel,
    _screenshot,
)


def shrink(conversation, budget, policy, to=None):
    """The plan, whether or not it fits."""
    try:
        return plan_conversation_context(conversation, target_for(conversation, to), budget, False, policy=policy)
    except Unfittable as refusal:
        return refusal.plan


def check_invariants(plan):
    history, meter = plan.history, plan.target.meter
    assert plan.tokens_after == sum(meter.costs(history))
    assert (plan.tokens_after <= plan.budget_tokens) == (plan.kind != "unfittable")

    calls, results = ([entry.call_id for entry in history if entry.kind is kind] for kind in (Kind.CALL, Kind.RESULT))
    assert sorted(calls) == sorted(results), "no call loses its result, or the reverse"
    assert not any(entry.stands_for for entry in history if entry.kind is Kind.CALL), "inputs never change"

    place = {entry.number: index for index, entry in enumerate(plan.unshrunk)}
    new = [entry for entry in history if entry.number < 0 or entry.text is not None]
    made_up = [entry for entry in new if entry.tool == LEDGER_TOOL or entry.text == plan.hand_over is not None]
    ledgers, theirs = {entry.call_id for entry in made_up} - {""}, [entry for entry in history if entry not in made_up]
    kept = [place[entry.number] for entry in theirs if entry.kind is not Kind.MARKER and entry.call_id not in ledgers]
    assert kept == sorted(kept), "order is kept"
    recallable = sorted(entry.number for entry in all_originals(theirs))
    assert recallable == sorted(place), "every entry stays, or stands behind exactly one reference"
    quoting = [entry for entry in history if entry.kind is Kind.NOTE and not entry.call_id]
    assert not any(entry.call_id for entry in all_originals(quoting)), "tool output never speaks as the person"

    touched = {entry.number for step in plan.steps for change in step.changes for entry in all_originals(change.before)}
    assert set(place) - touched <= {entry.number for entry in history}, "no loss is silent"
    tokens = plan.tokens_before
    for step in plan.steps:
        assert step.tokens_before == tokens and step.tokens_after >= 0
        tokens -= sum(change.tokens_before - change.tokens_after for change in step.changes)
        assert step.tokens_after == tokens, "the steps add up"
        marker = _LONGEST_MARKER if step.rung == "drop-oldest-turns" else 0
        assert step.tokens_after <= step.tokens_before + marker or step.rung in ADDING or plan.kind == "unfittable"
    assert tokens == plan.tokens_after


def noise(seed, words):
    """Words that no other seed gives."""
    random = Random(seed)
    return " ".join("".join(random.choices("bcdfglmnprstaeiou", k=7)) for _ in range(words))


def source_file(seed, functions):
    template = (
        "def handler_{0}(count_{0}):\n    total_{0} = 0\n    for job in range(count_{0}):\n        total_{0} += job"
    )
    return "\n\n".join(template.format(f"{seed}_{number}") for number in range(functions))


def work(session, rounds, edits=True, lines=60):
    """Calls that fill a history: each round runs something, and may edit a file."""
    for _ in range(rounds):
        seed = 1000 + len(session.records)
        session.run(f"make part{seed}", worker_log(seed, lines))
        if edits:
            session.edit(f"part{seed}.py", "old", source_file(seed, 4))
