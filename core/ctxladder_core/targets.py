"""Works out a target from the source and the operator's options."""

from dataclasses import replace

from ctxladder_core.conversation.model import Conversation
from ctxladder_core.errors import InputError
from ctxladder_core.providers.registry import CLIENTS, PROVIDERS
from ctxladder_core.shrink.target import Target
from ctxladder_core.status.pressure import window_of
from ctxladder_core.tokens.calibration import Calibration, calibrate

# Budgets are counted this much above the best estimate.
_CALIBRATED_MARGIN = 0.04
_TABLE_MARGIN = 0.08


def calibration_of(conversation: Conversation) -> Calibration:
    return calibrate(conversation, PROVIDERS[conversation.provider].meter(conversation.model))


def default_client(conversation: Conversation) -> str:
    """The source's own client, if it has one."""
    return conversation.provider if conversation.provider in CLIENTS else next(iter(CLIENTS))


def target_for(
    conversation: Conversation,
    to: str | None = None,
    *,
    model: str | None = None,
    window: int | None = None,
    raw_history: bool = False,
    calibration: Calibration | None = None,
) -> Target:
    """The target for a client and a model: by default, the source's own.

    `window` is the source's, if the operator knows better than the file. It carries over to the same model.
    """
    client = CLIENTS.get(to or default_client(conversation))
    if client is None:
        raise InputError("BAD_OPTION", f"the target must be {' or '.join(CLIENTS)}")
    for other in CLIENTS.values():
        if other is not client and (model or "").startswith(other.model_prefix):
            raise InputError("BAD_OPTION", f"{model} is a model of {other.name}, and the target is {client.name}")
    calibration = calibration or calibration_of(conversation)
    at_home = client.name == conversation.provider
    same_model = at_home and model in (None, conversation.model)
    source_window = window_of(conversation, calibration, PROVIDERS[conversation.provider].window, window)[0]
    name, size = client.resumable_window(*((conversation.model, source_window) if same_model else (model, None)))
    meter = client.meter(name)
    calibrated = at_home and calibration.calibrated and meter.family == calibration.meter.family
    if calibrated:
        meter = replace(meter, rate=calibration.meter.rate, overhead=calibration.meter.overhead)
    return Target(
        client.name,
        name,
        model_chosen=model is not None,
        window=size,
        meter=meter.with_margin(_CALIBRATED_MARGIN if calibrated else _TABLE_MARGIN),
        calibrated_rate=meter.rate if calibrated else None,
        images=client.images,
        has_error_flags=client.has_error_flags,
        keeps_sealed=not raw_history,
    )
