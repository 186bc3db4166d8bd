"""Deliver the outbox's alerts to every receiver, at least once."""

import time
from collections.abc import Sequence
from pathlib import Path

from nid_stream.alerts import delivery_state
from nid_stream.alerts.channel import ReceiverChannel
from nid_stream.alerts.delivery_state import DeferredEntries, ReceiverState
from nid_stream.archive.publications import Json
from nid_stream.state.outbox import ALERT_QUEUE

_SHUTDOWN_TIMEOUT_SECONDS, _SHUTDOWN_RETRY_SECONDS = 10.0, 2.0
"""How long shutdown waits for a slow receiver, and for a failing one."""


class Notifier:
    """Delivers to each receiver on its own thread and with its own state, so none blocks.

    A new receiver starts with the alerts still in the outbox, so a corrected address gets the
    alerts that the wrong one missed.
    """

    def __init__(
        self, state_directory: Path, addresses: Sequence[str], salt: str, max_age_seconds: float
    ) -> None:
        self._state_directory = state_directory
        self._channels = [
            ReceiverChannel(state_directory, address, receiver_number, salt, max_age_seconds)
            for receiver_number, address in enumerate(addresses, 1)
        ]
        self.background_tasks = [channel.background_task for channel in self._channels]
        saved_states = delivery_state.read_states(state_directory)
        for channel in self._channels:
            channel.state = saved_states.get(channel.key, ReceiverState())
        self._saved_states = {channel.key: channel.state for channel in self._channels}
        self._deferred_entries = DeferredEntries(state_directory, max_age_seconds)
        if self._channels:
            self._deferred_entries.release_entries()
        self._unsaved_deferred_versions: list[int] = []
        self._latest_version = max(ALERT_QUEUE.list_versions(state_directory), default=0)
        self._shutdown_deadline: float | None = None

    @property
    def is_delivered(self) -> bool:
        """Whether the saved states show that every alert is settled for every receiver."""
        return not any(map(self._has_pending_alerts, self._channels))

    @property
    def is_sending(self) -> bool:
        """Whether shutdown should keep waiting for a pending delivery."""
        remaining_seconds = (self._shutdown_deadline or float("inf")) - time.monotonic()
        return remaining_seconds > 0 and any(
            self._has_pending_alerts(channel) and self._should_wait_for(channel, remaining_seconds)
            for channel in self._channels
        )

    def _should_wait_for(self, channel: ReceiverChannel, remaining_seconds: float) -> bool:
        task, state = channel.background_task, channel.state
        if state != self._saved_states[channel.key]:
            return True
        if state.retry_at:
            return task.is_busy or state.retry_at - time.time() < remaining_seconds
        return not task.has_failed_for(_SHUTDOWN_RETRY_SECONDS)

    def _has_pending_alerts(self, channel: ReceiverChannel) -> bool:
        return self._saved_states[channel.key].settled_version < self._latest_version

    def get_statuses(self) -> list[Json]:
        """Return a row of status.json for each receiver."""
        return [channel.get_status() for channel in self._channels]

    def scan_outbox(self) -> None:
        """Update the latest version from the outbox, which may have new alerts."""
        versions = ALERT_QUEUE.list_versions(self._state_directory)
        new_versions = [version for version in versions if version > self._latest_version]
        self._latest_version = max(new_versions, default=self._latest_version)
        if not self._channels:
            self._unsaved_deferred_versions += new_versions

    def begin_shutdown(self) -> None:
        """Start the shutdown timeout, and send pending alerts regardless of the rate limit."""
        self._shutdown_deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS

    def advance_delivery(self, is_prompt: bool) -> None:
        """Advance each channel. Unless `is_prompt`, send only when its token bucket is full."""
        is_shutting_down = self._shutdown_deadline is not None
        for channel in self._channels:
            channel.advance_delivery(self._latest_version, is_prompt, is_shutting_down)

    def save_states(self) -> None:
        """Save the receivers' states, and delete the entries that are settled for all of them."""
        if self._unsaved_deferred_versions:
            self._deferred_entries.add_versions(self._unsaved_deferred_versions)
            self._unsaved_deferred_versions.clear()
        # Read the states first, so a rejected alert is on disk before it is saved as settled.
        states = {channel.key: channel.state for channel in self._channels}
        for channel in self._channels:
            if rejections := list(channel.unsaved_rejections.copy()):
                delivery_state.append_rejections(self._state_directory, rejections)
                for _ in rejections:
                    channel.unsaved_rejections.popleft()
        if states != self._saved_states:
            delivery_state.write_states(self._state_directory, states)
            self._saved_states = states
            settled_version = min(state.settled_version for state in states.values())
            for version in ALERT_QUEUE.list_versions(self._state_directory):
                if version <= settled_version:
                    ALERT_QUEUE.remove_entry(self._state_directory, version)
