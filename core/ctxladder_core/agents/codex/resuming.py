"""Decides how a new thread resumes: through which provider, on which model, and with which permissions.

The client locks a thread whose provider is not the current one, so the file and the command must name the same.
"""

import json
from dataclasses import replace
from pathlib import Path

from ctxladder_core.agents.codex import catalogue, permissions
from ctxladder_core.agents.codex.config import DEFAULT_PROVIDER, Config, config_for, profiles
from ctxladder_core.agents.codex.sandbox import Sandbox
from ctxladder_core.agents.codex.settings import REVIEWERS
from ctxladder_core.agents.kit.config import as_name
from ctxladder_core.agents.sink import Resume, ResumeRequest
from ctxladder_core.conversation.model import Finding
from ctxladder_core.conversation.permissions import Permissions, narrowest
from ctxladder_core.tokens.catalogue import GPT_WINDOW, Maker, look_up, maker_of

OVERRIDE = "-c "
"""Starts the keys of the settings that the command gives to the client."""

_KEPT_AT_HOME = ("multi_agent_version", "compaction_id")
_EDITS = Permissions.ACCEPT_EDITS
_USABLE_PERCENT, _COMPACTION_PERCENT = 95, 90


def decide(request: ResumeRequest) -> Resume:
    cwd = Path(request.cwd)
    current = config_for(cwd)
    wanted = request.native.get("model_provider", current.provider)
    selected = _selecting(wanted, current, request)
    config = selected or current
    model = _model(request, config, keeps_provider=selected is not None)
    sandbox = permissions.sandbox_for(request, config)
    effort = as_name(request.native.get("effort")) if model == request.own_model else None
    approvals = _approvals(request) if sandbox else {}
    # With a provider in the command, the client takes its own default in place of the model that our record names.
    names_provider = not config.profile and (config.provider != current.provider or bool(sandbox and not model))
    overrides = {
        **({"model_provider": json.dumps(config.provider)} if names_provider else {}),
        **({"model_reasoning_effort": effort} if effort else {}),
        **(permissions.selecting(sandbox, config, cwd) if sandbox else {}),
        **approvals,
        **permissions.switching_off(request, config),
    }
    settings = {
        "model_provider": config.provider,
        "profile": config.profile,
        "effort": effort,
        "sandbox": sandbox.encode() if sandbox else None,
        **approvals,
        **{key: request.native.get(key) for key in _KEPT_AT_HOME if request.at_home},
        **{OVERRIDE + key: value for key, value in overrides.items()},
    }
    window, granted = _window(request, config, model), _granted(request, sandbox or config.sandbox)
    findings = [_provider_changed(wanted, config)] if config.faults or not selected else []
    words = "as its configuration says"
    if sandbox:
        words = permissions.in_words(sandbox, approvals["approval_policy"] != "never", cwd)
        findings += (
            [_narrower(request, config)] if granted.is_narrower_than(narrowest(request.permissions, _EDITS)) else []
        )
    return Resume(
        model,
        window,
        {key: value for key, value in settings.items() if value},
        tuple(findings),
        compacts_at=min(window * _COMPACTION_PERCENT // _USABLE_PERCENT, config.compacts_at or window),
        permissions=granted,
        in_words=f"plan mode; {words}" if granted is Permissions.PLAN else words,
        unheld=tuple(each for each in request.restrictions if not permissions.can_hold(each, cwd)),
        # From the public provider, the work only goes on to the one that the person has chosen since.
        needs_model=bool(config.faults or not selected) and request.native.get("model_provider") != DEFAULT_PROVIDER,
    )


def _selecting(provider: str, current: Config, request: ResumeRequest) -> Config | None:
    """The configuration that has this provider, if there still is one."""
    if provider == current.provider:
        return current
    layered = (config_for(Path(request.cwd), profile) for profile in profiles())
    if candidates := [config for config in layered if config.provider == provider]:
        return max(candidates, key=lambda config: config.model == request.own_model)
    return replace(current, provider=provider) if provider in current.providers and as_name(provider) else None


def _provider_changed(wanted: str, config: Config) -> Finding:
    missing = f"The session's model provider, {as_name(wanted) or 'of an unusable name'}, is not configured"
    why = next(iter(config.faults.values()), missing)
    return Finding("PROVIDER_CHANGED", None, f"{why}, so resuming sends the conversation to {config.provider}.")


def _model(request: ResumeRequest, config: Config, keeps_provider: bool) -> str | None:
    own = request.own_model
    served_elsewhere = maker_of(own) is Maker.OPENAI and "-oss" not in (own or "")
    model = request.model or (own if keeps_provider or served_elsewhere else None) or config.model
    # Only a record selects plan mode, and only together with its model.
    return model or (catalogue.COMMON_MODEL if request.permissions is Permissions.PLAN else None)


def _window(request: ResumeRequest, config: Config, model: str | None) -> int:
    if config.context:
        return max(min(config.context, catalogue.largest_context(model)) * _USABLE_PERCENT // 100, 1)
    # Versions differ in which models have a larger window, so only the source can vouch for one.
    stated = None if request.window_is_assumed else request.window
    return min(stated or GPT_WINDOW, look_up(model, Maker.OPENAI).window)


def _approvals(request: ResumeRequest) -> dict[str, str]:
    """A reviewer other than the person approves for them, so only a thread that had one keeps it."""
    reviewer = request.native.get("approvals_reviewer", "")
    keeps_reviewer = reviewer in REVIEWERS and request.permissions is _EDITS and not request.restrictions
    return {
        "approval_policy": "never" if request.native.get("approval_policy") == "never" else "on-request",
        "approvals_reviewer": reviewer if keeps_reviewer else "user",
    }


def _granted(request: ResumeRequest, sandbox: Sandbox) -> Permissions:
    """A read-only sandbox from which the model may ask its way out is how Codex asks first."""
    level = sandbox.permissions(Path(request.cwd))
    return narrowest(request.permissions, Permissions.ASK if level is Permissions.READ_ONLY else level)


def _narrower(request: ResumeRequest, config: Config) -> Finding:
    why = permissions.why_narrower(request, config)
    return Finding(
        "PERMISSIONS_NARROWER", None, f"The session edited its project unasked. Codex will not, since {why}."
    )
