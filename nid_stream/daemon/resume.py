"""Combine the settings passed to a run with those saved in its state."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from typing import Any

from nid_stream.config.model import LIVE_HALF_LIFE
from nid_stream.config.reading import ROLES, ReadOptions
from nid_stream.config.run import RunConfig, SavedOptions
from nid_stream.config.schema import Settings
from nid_stream.model.pipeline import ModelPipeline
from nid_stream.state.contents import State

logger = logging.getLogger(__name__)

_FILE_OPTIONS = ("format", "encoding")
"""Restored only for the same sources, since they would misread other files."""
_FIELD_OPTIONS = tuple(f"{role}_field" for role in ROLES)
_RECORD_OPTIONS = (*_FIELD_OPTIONS, "date_order")


def _compute_sources_digest(addresses: Sequence[str]) -> str:
    return hashlib.sha256(ascii(sorted(addresses)).encode()).hexdigest()[:8]


def _restore_read_options(saved_options: SavedOptions, addresses: Sequence[str]) -> ReadOptions:
    """Return the saved read options that apply to `addresses`."""
    if saved_options.sources_digest == _compute_sources_digest(addresses):
        return saved_options.reading
    return saved_options.reading.remove_overrides(*_FILE_OPTIONS)


def _merge_settings[Group: Settings](
    saved_settings: Group, requested_settings: Group, record_count: int
) -> Group:
    """Return `saved_settings` with the overrides of `requested_settings`.

    Log the inherited values, and each change that does not apply to the `record_count` records
    already read.
    """
    overrides = requested_settings.get_overrides()
    for setting in saved_settings.get_declarations():
        previous_value = getattr(saved_settings, setting.name)
        if setting.name not in overrides:
            if previous_value and setting.default is None:
                logger.info("keeping %s %s from the last run", setting.flag, previous_value)
        elif (
            record_count
            and setting.name in _RECORD_OPTIONS
            and previous_value != overrides[setting.name]
        ):
            logger.warning(
                "the %s records in this state were read %s, and are not read again: the change "
                "applies to new records only. To learn them all this way, pass a new --state "
                "directory",
                f"{record_count:,}",
                f"with {setting.flag} {previous_value}"
                if previous_value
                else f"without {setting.flag}",
            )
    return saved_settings.apply_overrides(requested_settings)


def apply_config(saved_state: State | None, config: RunConfig, addresses: Sequence[str]) -> State:
    """Return the saved state, or a new one, with the overrides in `config` applied to it."""
    state = saved_state or State(ModelPipeline(config.model))
    state.model.configure(config.model.get_overrides())
    previous_options = state.options
    record_count = saved_state.model.documents["read"] if saved_state else 0
    saved_reading = _restore_read_options(previous_options, addresses)
    reading = _merge_settings(saved_reading, config.reading, record_count)
    has_file_options = any(map(reading.is_overridden, _FILE_OPTIONS))
    is_half_life_set = previous_options.is_half_life_set or config.model.is_overridden("half_life")
    are_alerts_deferred = previous_options.has_receivers and not config.run.is_overridden("notify")
    state.options = SavedOptions(
        reading=reading,
        output=_merge_settings(previous_options.output, config.output, record_count),
        sources_digest=_compute_sources_digest(addresses) if has_file_options else None,
        is_half_life_set=is_half_life_set,
        has_receivers=bool(config.run.notify) or are_alerts_deferred,
    )
    if are_alerts_deferred:
        logger.warning(
            "this run sends no alerts, because --notify is never saved. They wait up to "
            "--notify-age for a run that has it, unless you pass --notify off"
        )
    return state


def get_comparable_settings(state: State) -> tuple[Any, ...]:
    """Return a value that compares unequal once the state's settings have changed."""
    return state.options.to_dict(), state.model.settings


def build_read_options(state: State) -> ReadOptions:
    """Return the `ReadOptions` for the state's sources."""
    strict_dates = isinstance(state.model.settings.half_life, str)
    return dataclasses.replace(state.options.reading, strict_dates=strict_dates)


def build_inference_options(
    saved_options: SavedOptions, requested_options: ReadOptions, addresses: Sequence[str]
) -> ReadOptions:
    """Return the `ReadOptions` for `infer`: the saved options, with the requested overrides.

    The saved field names become `preferred_fields`, since the new records may lack them.
    """
    inherited_options = _restore_read_options(saved_options, addresses).remove_overrides(
        *requested_options.get_overrides()
    )
    options = inherited_options.remove_overrides(*_FIELD_OPTIONS).apply_overrides(requested_options)
    return dataclasses.replace(
        options, preferred_fields=tuple(inherited_options.explicit_fields.items())
    )


def configure_live_run(state: State) -> None:
    """Apply `LIVE_HALF_LIFE` unless the user has set a half-life, and log the half-life."""
    if not state.options.is_half_life_set and state.model.settings.half_life is None:
        state.model.configure({"half_life": LIVE_HALF_LIFE})
        state.options = dataclasses.replace(state.options, is_half_life_set=True)
    half_life = state.model.settings.half_life
    if half_life is None:
        logger.info("the half-life is off: old news is never forgotten")
    else:
        description = half_life if isinstance(half_life, str) else f"{half_life:,} documents"
        logger.info("forgetting with a half-life of %s (--half-life changes it)", description)
