"""Where a session can go, and the target that the source and the operator's options make."""

import os
import shutil
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from ctxladder_core.agents.registry import AGENTS, SINKS, SOURCES
from ctxladder_core.agents.sink import ResumeRequest
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.text import clip, sanitize
from ctxladder_core.conversation.findings import Finding
from ctxladder_core.conversation.model import Conversation, Lineage
from ctxladder_core.conversation.permissions import WIDER, Reach, Restriction
from ctxladder_core.shrink.target import Target
from ctxladder_core.status.diagnosis import diagnose
from ctxladder_core.status.pressure import WindowSource, tokens_in_use, window_of
from ctxladder_core.status.quota import Quota, quota_of
from ctxladder_core.tokens.calibration import Calibration, calibrate
from ctxladder_core.tokens.catalogue import Model, maker_of
from ctxladder_core.usecases.permissions import borrowed_by, cannot_hold, in_words, inherit
from ctxladder_core.usecases.rules import is_shared, rules_for
from ctxladder_core.usecases.sessions import listings_of, summaries

# Budgets are counted this much above the best estimate.
_CALIBRATED_MARGIN = 0.04
_TABLE_MARGIN = 0.08


def model_of(conversation: Conversation) -> Model:
    return AGENTS[conversation.provider].model(conversation.model)


def calibration_of(conversation: Conversation) -> Calibration:
    return calibrate(conversation, model_of(conversation).meter)


def default_agent(conversation: Conversation) -> str:
    """The source's own agent, if it can be exported to."""
    return conversation.provider if conversation.provider in SINKS else next(iter(SINKS))


def target_for(
    conversation: Conversation,
    to: str | None = None,
    *,
    model: str | None = None,
    window: int | None = None,
    raw_history: bool = False,
    cwd: str | None = None,
    calibration: Calibration | None = None,
    personal_rules: bool = False,
    lineage: Lineage | None = None,
) -> Target:
    """The target for an agent and a model: by default, the source's own.

    `window` is the source's, if the operator knows better than the file. It carries over to the same model.
    `cwd` is the folder to resume in, if not the source's latest.
    `lineage` is that of the export behind the source, if its client has left that out of it.
    """
    to = to or default_agent(conversation)
    if to not in SINKS:
        raise InputError("BAD_OPTION", f"the target must be {' or '.join(SINKS)}")
    agent, sink, maker = AGENTS[to], SINKS[to], maker_of(model)
    if agent.maker and maker and maker is not agent.maker:
        owner = next((other.name for other in AGENTS.values() if other.maker is maker), "another maker")
        raise InputError("BAD_OPTION", f"{model} is a model of {owner}, and the target is {to}")
    diagnosis = diagnose(conversation)  # Its cure is chosen by default.
    calibration = calibration or calibration_of(conversation)
    at_home = (agent.variant_of or to) == conversation.provider
    same_model = at_home and model in (None, conversation.model)
    source_window, window_source = window_of(conversation, calibration, model_of(conversation), window)
    cwd, folder_findings = _working_folder(conversation, cwd)
    source_cwd = conversation.cwd if _is_usable(conversation.cwd) else cwd
    inherited = inherit(conversation, conversation.lineage or lineage, agent, Path(cwd), Path(source_cwd))
    rules = rules_for(inherited.earlier, agent, Path(cwd), personal_rules)
    request = ResumeRequest(
        conversation, at_home, cwd, model, source_window if same_model else None, window_source is WindowSource.ASSUMED,
        inherited.own, inherited.permissions,
        tuple(each for each in inherited.restrictions if each.reach is not Reach.UNKNOWN or not agent.program),
    )  # fmt: skip
    resume = sink.resume(request)
    unheld = (*(each for each in inherited.restrictions if each not in request.restrictions), *resume.unheld)
    recipient = agent.recipient(resume.model, resume.settings)
    source_recipient = AGENTS[conversation.provider].recipient(conversation.model, conversation.native)

    def may_see(path: str) -> bool:
        if personal_rules or recipient == source_recipient:
            return True
        return path.isprintable() and path not in rules.withheld and is_shared(Path(path), Path(source_cwd))

    known, tools = agent.model(resume.model), resume.tools or agent.tools
    meter = known.meter
    calibrated = at_home and calibration.calibrated and meter.family == calibration.meter.family
    if calibrated:
        meter = replace(meter, rate=calibration.meter.rate, overhead=calibration.meter.overhead)
    return Target(
        to,
        resume.model,
        model_chosen=model is not None,
        window=resume.window,
        meter=meter.with_margin(_CALIBRATED_MARGIN if calibrated else _TABLE_MARGIN),
        calibrated_rate=meter.rate if calibrated else None,
        images=known.images,
        input_chars=known.input_chars,
        has_error_flags=sink.has_error_flags,
        keeps_sealed=not (raw_history or (diagnosis and diagnosis.raw_history)),
        at_home=at_home,
        recipient=recipient,
        source_recipient=source_recipient,
        compacts_at=resume.compacts_at,
        title=agent.title,
        source_title=AGENTS[conversation.provider].title,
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
        settings=resume.settings,
        findings=resume.findings + folder_findings + rules.findings + _warn_of_wider(agent.title, unheld),
        withheld=frozenset(diagnosis.withheld if diagnosis else ()),
        rules=rules.carried,
        loaded_rules=rules.loaded,
        withheld_rules=rules.withheld,
        may_see=may_see,
        source_tokens=tokens_in_use(conversation, calibration).used,
    )


def warn_of_compaction(target: Target, history_tokens: int) -> tuple[Finding, ...]:
    if target.compacts_at is None or history_tokens + target.meter.overhead < target.compacts_at:
        return ()
    message = f"{target.title} compacts or cuts a session from about {target.compacts_at:,} tokens; lower the budget."
    return (Finding("COMPACTS_FIRST", None, message),)


def warn_of_project(target: Target) -> tuple[Finding, ...]:
    if not AGENTS[target.provider].program or os.path.isdir(target.cwd):  # noqa: PTH112  (it never raises)
        return ()
    remedy = "If it is in another folder here, start ctxladder with `--cwd FOLDER`."
    return (Finding("PROJECT_MISSING", None, f"The project {clip(target.cwd, 200)} is not on this machine. {remedy}"),)


def _warn_of_wider(title: str, unheld: tuple[Restriction, ...]) -> tuple[Finding, ...]:
    return (Finding(WIDER, None, cannot_hold(title, unheld)),) if unheld else ()


def _working_folder(source: Conversation, chosen: str | None) -> tuple[str, tuple[Finding, ...]]:
    if chosen:
        folder = Path(chosen).absolute()
        if not _is_plain(str(folder)) or not os.path.isdir(folder):  # noqa: PTH112  (it never raises)
            raise InputError("BAD_OPTION", f"{folder}: no folder that a session can resume in")
        return os.path.normpath(folder), ()
    if _is_usable(source.cwd):
        return source.cwd, ()
    message = "The session's folder cannot be named in a command here, so the current one is used. --cwd names another."
    findings = (Finding("FOLDER_UNUSABLE", None, message),) if source.cwd else ()
    return os.fsencode(Path.cwd()).decode(errors="replace"), findings


def _is_usable(folder: str) -> bool:
    return Path(folder).is_absolute() and len(folder) < 4096 and _is_plain(folder)


def _is_plain(name: str) -> bool:
    """Unlike `isprintable`, this takes other spaces, and joiners, as ordinary parts of a name."""
    return sanitize(name) == name and "\n" not in name and "\t" not in name


_LATEST_SESSIONS = 5


def offered_targets(conversation: Conversation, now: datetime) -> list[str]:
    """The targets that are worth offering, and at least one besides the session's own agent."""
    targets = [name for name in SINKS if not AGENTS[name].variant_of]
    programs = [name for name in targets if AGENTS[name].program]
    # Where none is found, the session was brought from elsewhere, and we know nothing of where it goes next.
    installed = [name for name in programs if _is_installed(name)] or programs
    usable = [name for name in targets if name in installed or name not in programs]
    offered = [name for name in usable if not known_quota(name, conversation, now).exhausted]
    return offered if set(offered) - {conversation.provider} else targets


def warn_of_quota(conversation: Conversation, target: Target, now: datetime) -> tuple[Finding, ...]:
    quota = known_quota(AGENTS[target.provider].variant_of or target.provider, conversation, now)
    if not quota.exhausted:
        return ()
    others = " or ".join(f"--to {name}" for name in offered_targets(conversation, now) if name != target.provider)
    return (
        Finding("QUOTA_OUT", quota.line, f"The quota of {target.title} is out. To go on now, export with {others}."),
    )


def known_quota(agent: str, conversation: Conversation, now: datetime) -> Quota:
    """What this session says of an agent's quota, or else the latest of that agent's that got an answer."""
    if agent == conversation.provider and (own := quota_of(conversation, now)).exhausted:
        return own
    for _, other in summaries(listings_of([agent])[:_LATEST_SESSIONS]):
        if other.limit or other.readings:
            return quota_of(other, now).model_copy(update={"line": None})
    return Quota(exhausted=False)


def _is_installed(name: str) -> bool:
    folders = SOURCES[name].folders() if name in SOURCES else ()
    return bool(shutil.which(AGENTS[name].program or "")) or any(folder.is_dir() for folder in folders)
