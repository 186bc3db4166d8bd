"""Drive a `Notifier` without a run."""

import itertools

from nid_stream.alerts import delivery
from nid_stream.config.run import SavedOptions
from nid_stream.state import outbox
from tests.alerts.samples import format_time_ago
from tests.commands import wait_until

_VERSIONS = itertools.count(1)


class EventPublisher:
    """Publishes events to a notifier as a run does."""

    def __init__(self, state_directory, *webhooks, max_age_seconds=3600):
        self.notifier = delivery.Notifier(
            state_directory, [webhook.url for webhook in webhooks], "salt", max_age_seconds
        )
        self._state_directory = state_directory

    def publish(self, *events, is_prompt=True):
        stamp = {"version": next(_VERSIONS), "published": format_time_ago()}
        snapshot = stamp | {"events": [], "story_events": events}
        outbox.enqueue_publication(
            self._state_directory, snapshot, b"", SavedOptions(has_receivers=True)
        )
        self.notifier.scan_outbox()
        self.wait_until_idle(is_prompt)

    def wait_until_idle(self, is_prompt=True):
        def is_idle():
            self.notifier.advance_delivery(is_prompt)
            return not any(task.is_busy for task in self.notifier.background_tasks)

        wait_until(is_idle)
        self.notifier.save_states()
