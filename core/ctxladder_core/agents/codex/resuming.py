"""Decides how a new thread resumes: through which provider, on which model, and with which permissions.

The client locks a thread whose provider is not the current one, so the file and the command must name the same.
"""

from dataclasses import replace
from pathlib import Path

from ctxladder_core.agents.codex import catalogue
from ctxladder_core.agents.codex.config import Config, config_for, profiles
from ctxladder_core.agents.codex.settings import READ_ONLY, WORKSPACE_WRITE
from ctxladder_core.agents.sink import Resume, ResumeRequest
from ctxladder_core.agents.toolkit.untrusted import as_name
from ctxladder_core.conversation.findings import Finding
from ctxladder_core.conversation.model import Permissions
from ctxladder_core.models.catalogue import GPT_WINDOW, Maker, look_up, maker_of

_KEPT_AT_HOME = ("multi_agent_version", "compaction_id")
_USABLE_PERCENT, _COMPACTION_PERCENT = 95, 90


def decide(request: ResumeRequest) -> Resume:
    native = request.source.native if request.at_home else {}
    current = config_for(Path(request.cwd))
    wanted = native.get("model_provider", current.provider)
    selected = _selecting(wanted, current, request)
    config = selected or current
    model = _model(request, config, keeps_provider=selected is not None)
    sandbox, approval = _permissions(request)
    settings = {
        "model_provider": config.provider,
        "profile": config.profile,
        "provider_override": config.provider if config.provider != current.provider and not config.profile else None,
        "sandbox_mode": sandbox,
        "approval_policy": approval,
        **{key: native.get(key) for key in _KEPT_AT_HOME},
    }
    findings = [] if selected else [_provider_changed(wanted, config.provider)]
    if native.get("approval_policy") == "untrusted":
        message = "Codex no longer has the policy `untrusted`. Commands that only read will now run unasked."
        findings.append(Finding("PERMISSIONS_WIDER", None, message))
    window = _window(request, config, model)
    compacts_at = min(window * _COMPACTION_PERCENT // _USABLE_PERCENT, config.compacts_at or window)
    chosen = {key: value for key, value in settings.items() if value}
    return Resume(model, window, chosen, tuple(findings), compacts_at=compacts_at)


def _selecting(provider: str, current: Config, request: ResumeRequest) -> Config | None:
    """The configuration that has this provider, if there still is one."""
    if provider == current.provider:
        return current
    layered = (config_for(Path(request.cwd), profile) for profile in profiles())
    if candidates := [config for config in layered if config.provider == provider]:
        return max(candidates, key=lambda config: config.model == request.source.model)
    return replace(current, provider=provider) if provider in current.providers and as_name(provider) else None


def _provider_changed(wanted: str, current: str) -> Finding:
    message = (
        f"The session used the model provider {as_name(wanted) or 'of an unusable name'}, which is not configured "
        f"here. Resuming sends the conversation to {current} instead."
    )
    return Finding("PROVIDER_CHANGED", None, message)


def _model(request: ResumeRequest, config: Config, keeps_provider: bool) -> str | None:
    own = as_name(request.source.model) if request.at_home else None
    served_elsewhere = maker_of(own) is Maker.OPENAI and "-oss" not in (own or "")
    model = request.model or (own if keeps_provider or served_elsewhere else None) or config.model
    # Only a record selects plan mode, and the client refuses one that names no model.
    return model or (catalogue.COMMON_MODEL if request.source.permissions is Permissions.PLAN else None)


def _window(request: ResumeRequest, config: Config, model: str | None) -> int:
    if config.context:
        return max(min(config.context, catalogue.largest_context(model)) * _USABLE_PERCENT // 100, 1)
    # Versions differ in which models have a larger window, so only the source can vouch for one.
    stated = None if request.window_is_assumed else request.window
    return min(stated or GPT_WINDOW, look_up(model, Maker.OPENAI).window)


def _permissions(request: ResumeRequest) -> tuple[str | None, str | None]:
    """No file of ours switches the sandbox off: an unrestricted session gets whatever the person has configured."""
    permissions = request.source.permissions
    if permissions is Permissions.UNRESTRICTED:
        return None, None
    # A sandbox that takes edits also runs commands unasked, which another agent's mode for edits does not.
    writes = permissions is Permissions.ACCEPT_EDITS and request.at_home
    own = request.source.native.get("approval_policy") if request.at_home else None
    return WORKSPACE_WRITE if writes else READ_ONLY, "never" if own == "never" else "on-request"
