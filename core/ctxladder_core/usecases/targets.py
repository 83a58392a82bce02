"""Where a session can go, and the target that the source and the operator's options make."""

import os
import sys
from collections.abc import Collection
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from ctxladder_core.agents import AGENTS, SOURCES, TARGETS, agent_class
from ctxladder_core.agents.kit.writer import ResumeRequest
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import as_listed
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.text import clip, sanitize
from ctxladder_core.conversation.model import Conversation, Finding, Lineage, Objection
from ctxladder_core.conversation.permissions import WIDER, Reach, Restriction
from ctxladder_core.shrink.target import Target
from ctxladder_core.status.facts import Quota, SessionInfo, Status, Use, facts_of
from ctxladder_core.status.pressure import WindowSource
from ctxladder_core.status.standing import FULL_SHARE
from ctxladder_core.status.threads import last_active
from ctxladder_core.tokens.catalogue import Basis, maker_of
from ctxladder_core.tokens.meter import Calibration
from ctxladder_core.usecases.accounts import accounts_of, agent_for, config_of, target_named, title_of
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.inheritance import (
    borrowed_by,
    cannot_hold,
    in_words,
    inherit,
    is_shared,
    meanwhile,
    rules_for,
)
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.sessions import calibration_of, status_of

# Budgets are counted this much above the best estimate.
_CALIBRATED_MARGIN = 0.04
_TABLE_MARGIN = 0.08
_LATEST_SESSIONS = 12


def default_target(session: SessionInfo) -> str:
    """The source's own account, if it can be exported to."""
    return session.runs_in if session.provider in TARGETS else TARGETS[0]


def target_for(
    conversation: Conversation,
    to: str | None = None,
    *,
    model: str | None = None,
    window: int | None = None,
    raw_history: bool = False,
    cwd: str | None = None,
    personal_rules: bool = False,
    machine: Machine | None = None,
) -> Target:
    """The target for an agent and a model: by default, the source's own. The keywords are those of `Options`."""
    machine = machine or Machine.current()
    options = Options(
        to=to, model=model, window=window, raw_history=raw_history, cwd=cwd, personal_rules=personal_rules
    )
    calibration = calibration_of(conversation, machine)
    status = status_of(facts_of(conversation, calibration), machine, datetime.now(UTC), options.threshold, window)
    return choose_target(conversation, conversation.lineage, calibration, status, options, machine)


def choose_target(
    conversation: Conversation,
    lineage: Lineage | None,
    calibration: Calibration,
    status: Status,
    options: Options,
    machine: Machine,
) -> Target:
    """`lineage` is that of the export behind the source, even if its client has left that out of it."""
    account, model = target_named(options.to or default_target(status.session), machine), options.model
    agent, source_agent = agent_for(account, machine), agent_for(status.session.runs_in, machine)
    to, maker = agent.name, maker_of(model)
    if agent.maker and maker and maker is not agent.maker:
        owner = next((other for other in AGENTS if agent_class(other).maker is maker), "another maker")
        raise InputError("BAD_OPTION", f"{model} is a model of {owner}, and the target is {to}")
    pressure, diagnosis = status.pressure, status.facts.diagnosis  # Its cure is chosen by default.
    at_home = (agent.variant_of or to) == conversation.provider
    same_model = at_home and model in (None, conversation.model)
    cwd, folder_findings = _working_folder(conversation, options.cwd, machine)
    source_cwd = conversation.cwd if _is_usable(conversation.cwd) else cwd
    inherited = inherit(conversation, status.session.account or "", lineage, agent, Path(cwd), Path(source_cwd))
    rules = rules_for(inherited.earlier, account, agent, Path(cwd), options.personal_rules)
    is_stated = same_model and pressure.window_source is not WindowSource.ASSUMED
    stated_window = pressure.window_tokens if is_stated else None
    request = ResumeRequest(
        conversation, at_home, cwd, model, stated_window, status.facts.peak_input if same_model else 0,
        inherited.own, inherited.permissions,
        tuple(each for each in inherited.restrictions if each.reach is not Reach.UNKNOWN or not agent.program),
    )  # fmt: skip
    resume = agent.plan_resume(request)
    lost = (each for each in inherited.restrictions if each not in request.restrictions or _is_untried(each))
    unheld = tuple(dict.fromkeys((*lost, *resume.unheld)))
    recipient = _in_account(agent.recipient(resume.model, resume.native), account)
    source_recipient = _in_account(
        source_agent.recipient(conversation.model, conversation.native), status.session.runs_in
    )
    sees_all_rules = options.personal_rules or recipient == source_recipient
    known, tools = agent.model(resume.model), resume.tools or agent.tools
    is_guess = not is_stated and agent.window(resume.model, cwd).basis is Basis.GUESS
    guessed = (_unknown_window(resume.model, resume.window),) if is_guess else ()
    meter = known.meter
    calibrated = at_home and calibration.calibrated and meter.family == calibration.meter.family
    if calibrated:
        meter = replace(meter, rate=calibration.meter.rate, overhead=calibration.meter.overhead)
    margin = _CALIBRATED_MARGIN if calibrated else _TABLE_MARGIN
    return Target(
        to,
        resume.model,
        account=account,
        model_chosen=model is not None,
        window=resume.window,
        meter=meter.with_margin(margin),
        margin=margin,
        has_a_shell=agent.program is not None,
        own_words=options.note,
        calibrated_rate=meter.rate if calibrated else None,
        images=known.images,
        input_chars=known.input_chars,
        keeps_long_names=at_home and same_model and not (diagnosis and diagnosis.objection is Objection.BAD_NAME),
        has_error_flags=agent.has_error_flags,
        # Ciphertext is good only for the account that it was made for.
        keeps_sealed=account == status.session.runs_in
        and not (options.raw_history or (diagnosis and diagnosis.raw_history)),
        at_home=at_home,
        recipient=recipient,
        source_recipient=source_recipient,
        compacts_at=resume.compacts_at,
        title=title_of(account),
        source_title=title_of(status.session.runs_in),
        cwd=cwd,
        tools=tools.offered(resume.model),
        encode=partial(tools.encode, model=resume.model),
        permissions=inherited.permissions,
        granted=resume.permissions,
        permissions_in_words=in_words(resume),
        restrictions=tuple(each for each in request.restrictions if each not in unheld and agent.program),
        unheld=unheld,
        earlier=inherited.earlier,
        borrowed=borrowed_by(resume, inherited, agent, Path(cwd)),
        needs_model=resume.needs_model and model is None,
        setup=resume.setup,
        findings=guessed + resume.findings + folder_findings + rules.findings + _warn_of_wider(agent.title, unheld),
        withheld=frozenset(diagnosis.withheld if diagnosis else ()),
        rules=rules.carried,
        loaded_rules=rules.loaded,
        withheld_rules=rules.withheld,
        may_see=bool if sees_all_rules else partial(_is_shared_rule, rules.withheld, Path(source_cwd), machine),
        source_tokens=pressure.used_tokens,
        configured_budget=config_of(machine).defaults.budget_in(resume.window),
        meanwhile=meanwhile(inherited),
    )


def _is_untried(restriction: Restriction) -> bool:
    """No real agent has been seen to obey our rules on Windows's paths. They are passed on, and not vouched for."""
    return sys.platform == "win32" and restriction.reach in (Reach.READ, Reach.EDIT)


def _in_account(recipient: str, account: str) -> str:
    """Another account may be an employer's, or have another server behind the same name."""
    return f"{recipient} as {account}" if ":" in account else recipient


def warn_of_source_window(source: Status, target: Target) -> tuple[Finding, ...]:
    """Unless the target's own finding says it."""
    model = source.facts.session.model
    if source.window.basis is not Basis.GUESS or not model or (target.at_home and target.model in (model, None)):
        return ()
    assumed = f"so its share is of an assumed {source.window.tokens:,} tokens. --window states the real one."
    return (Finding("WINDOW_ASSUMED", None, f"The window of {clip(model, 60)} is not known, {assumed}"),)


def _unknown_window(model: str | None, assumed: int) -> Finding:
    which = f"The window of {clip(model, 60)} is not known" if model else "No model is named or configured"
    advice = "Choose a model with --model, or a size with --budget."
    return Finding("WINDOW_ASSUMED", None, f"{which}, so a window of {assumed:,} tokens is assumed. {advice}")


def warn_of_compaction(target: Target, history_tokens: int) -> tuple[Finding, ...]:
    if target.compacts_at is None or history_tokens + target.meter.overhead < target.compacts_at:
        return ()
    message = f"{target.title} compacts or cuts a session from about {target.compacts_at:,} tokens; lower the budget."
    return (Finding("COMPACTS_FIRST", None, message),)


def warn_of_project(target: Target) -> tuple[Finding, ...]:
    if not agent_class(target.provider).program or os.path.isdir(target.cwd):  # noqa: PTH112  (it never raises)
        return ()
    remedy = "If it is in another folder here, start ctxladder with `--cwd FOLDER`."
    return (Finding("PROJECT_MISSING", None, f"The project {clip(target.cwd, 200)} is not on this machine. {remedy}"),)


def _is_shared_rule(withheld: tuple[str, ...], cwd: Path, machine: Machine, path: str) -> bool:
    return path.isprintable() and path not in withheld and is_shared(Path(path), cwd, machine)


def _warn_of_wider(title: str, unheld: tuple[Restriction, ...]) -> tuple[Finding, ...]:
    return (Finding(WIDER, None, cannot_hold(title, unheld)),) if unheld else ()


def _working_folder(source: Conversation, chosen: str | None, machine: Machine) -> tuple[str, tuple[Finding, ...]]:
    if chosen:
        folder = machine.cwd / machine.expand(str(chosen))
        if not _is_plain(str(folder)) or not os.path.isdir(folder):  # noqa: PTH112  (it never raises)
            raise InputError("BAD_OPTION", f"{folder}: no folder that a session can resume in")
        return str(as_listed(Path(os.path.normpath(folder)))), ()
    if _is_usable(source.cwd):
        return source.cwd, ()
    message = "The session's folder cannot be named in a command here, so the current one is used. --cwd names another."
    findings = (Finding("FOLDER_UNUSABLE", None, message),) if source.cwd else ()
    return os.fsencode(machine.cwd).decode(errors="replace"), findings


def _is_usable(folder: str) -> bool:
    return Path(folder).is_absolute() and len(folder) < 4096 and _is_plain(folder)


def _is_plain(name: str) -> bool:
    """Unlike `isprintable`, this takes other spaces, and joiners, as ordinary parts of a name."""
    return sanitize(name) == name and "\n" not in name and "\t" not in name


def warn_of_quota(source: Status, target: Target, index: SessionIndex) -> tuple[Finding, ...]:
    quota = known_quota(target.account, target.model, source, index)
    if not quota.exhausted:
        return ()
    whose, other_model = (quota.model, ", or name another --model") if quota.model else (target.title, "")
    message = f"The quota of {whose} is out. To go on now, run `ctxladder go`{other_model}."
    return (Finding("QUOTA_OUT", quota.line, message),)


def listed_as(account: str) -> str:
    """The account that has a target's sessions."""
    return agent_class(account.partition(":")[0]).variant_of or account


def known_quota(account: str, model: str | None, source: Status, index: SessionIndex) -> Quota:
    """The limit that keeps a model of an account from answering, if any does. With None, the whole account.

    It is the source's own, or that of another session which no later answer belies. Credit may have been added since
    the source's, so that too gives way to an answer.
    """
    is_own = listed_as(account) == source.session.runs_in and source.quota.as_limit.stops(model)
    if is_own and not source.quota.needs_payment:
        return source.quota.as_limit
    agent, listings = agent_for(account, index.machine), index.listings([listed_as(account)])[:_LATEST_SESSIONS]
    sessions = [
        status_of(facts, index.machine, source.now, FULL_SHARE)
        for _, facts in index.readable(listings)
        # Each of an agent's providers has a quota of its own.
        if not (model and facts.session.model) or agent.recipient(facts.session.model, {}) == agent.recipient(model, {})
    ]
    sessions += [source] if is_own else []
    answered: list[str | None] = []
    for other in sorted(sessions, key=lambda each: last_active(each.session), reverse=True):
        if (limit := other.quota.as_limit).stops(model) and not any(map(limit.stops, answered)):
            return limit if other.session.id == source.session.id else replace(limit, line=None)
        if other.facts.latest_usage and not limit.exhausted:
            answered.append(other.session.model)
    return Quota(exhausted=False)


def installed_accounts(index: SessionIndex) -> list[str]:
    """In the person's order; and after those, the ones that have sessions first.

    Where no agent is on the PATH, their folders tell. Where there are none either, the session was brought from
    elsewhere, and we know nothing of where it goes next.
    """
    machine = index.machine
    every = {
        each: agent_for(each, machine) for each in accounts_of([name for name in TARGETS if name in SOURCES], machine)
    }
    with_programs = [name for name, agent in every.items() if machine.program(agent.program or "")]
    with_folders = [name for name, agent in every.items() if any(folder.is_dir() for folder in agent.folders())]
    order = config_of(machine).order
    return sorted(
        with_programs or with_folders or every,
        key=lambda name: (order.index(name) if name in order else len(order), not is_in_use(name, index)),
    )


def is_in_use(account: str, index: SessionIndex) -> bool:
    """Whether the person has used it or chosen it. An export that they have never opened is no use."""
    if ":" in account or account in config_of(index.machine).order:
        return True
    listings = index.listings([account])
    untouched = takewhile(lambda pair: pair[1].trace.use is Use.UNTOUCHED, index.readable(listings))
    return len(list(untouched)) < len(listings)


def is_first_move(account: str, had_the_work: Collection[str], index: SessionIndex) -> bool:
    """Whether a conversation may go there only if the person says so."""
    is_an_agent = agent_for(account, index.machine).program is not None
    return is_an_agent and account not in had_the_work and not is_in_use(account, index)


def has_lapsed(account: str, now: datetime, index: SessionIndex) -> bool:
    """It is installed, but likely has no plan that would let it answer."""
    longest = agent_for(account, index.machine).lapses_after
    if not longest or account in config_of(index.machine).order:
        return False
    latest = (facts for _, facts in index.readable(index.listings([account])[:_LATEST_SESSIONS]))
    return not any(facts.latest_usage and now - last_active(facts.session) <= longest for facts in latest)


def offered_targets(source: Status, index: SessionIndex) -> list[str]:
    """The accounts that are not known to be out of quota, those that have lapsed last; and then a document."""
    used = (name for name in accounts_of(SOURCES, index.machine) if name in TARGETS and index.listings([name]))
    known = dict.fromkeys([*installed_accounts(index), *used])  # One that is not on the PATH may be an alias.
    ready = [name for name in known if not known_quota(name, None, source, index).exhausted]
    lapsed = [name for name in ready if has_lapsed(name, source.now, index)]
    documents = [name for name in TARGETS if not agent_class(name).program]
    return [*(name for name in ready if name not in lapsed), *documents, *lapsed]
