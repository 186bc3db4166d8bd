"""Deliver the queued alerts to one receiver, with a rate limit and a state for each alert."""

import collections
import hashlib
import logging
import time
from pathlib import Path
from typing import NamedTuple

import orjson

from nid_stream.alerts.delivery_state import REJECTED_FILE, AlertId, ReceiverState
from nid_stream.alerts.failures import DeliveryError, MessageRejectedError
from nid_stream.alerts.messages import MAX_DIGEST_ALERTS
from nid_stream.alerts.receiver import Receiver
from nid_stream.alerts.selection import AlertSelector
from nid_stream.archive.publications import Json
from nid_stream.archive.reader import Archive
from nid_stream.state.outbox import ALERT_QUEUE
from nid_stream.state.reader import format_current_time
from nid_stream.utils.retry import BackgroundTask

logger = logging.getLogger(__name__)

MAX_SEPARATE_MESSAGES = 3
"""If more alerts than this are pending for a receiver, they are sent as one digest."""
BURST_SIZE, SECONDS_PER_MESSAGE = 10, 60.0
"""The capacity and the refill interval of each receiver's token bucket."""
MAX_BATCH_BYTES = 16 * 2**20
"""An attempt reads no further queue entry once it has read this much."""
_MAX_RETRY_DELAY_SECONDS = 120.0


class _Message(NamedTuple):
    """The alerts that one message lists, and those that it only counts."""

    listed_ids: list[AlertId]
    counted_ids: list[AlertId]


class ReceiverChannel:
    """Sends to one receiver on a background thread, which alone replaces `state`."""

    def __init__(
        self,
        state_directory: Path,
        address: str,
        receiver_number: int,
        salt: str,
        max_age_seconds: float,
    ) -> None:
        self._state_directory, self._max_age_seconds = state_directory, max_age_seconds
        self._receiver = Receiver(address, receiver_number)
        self.background_task = BackgroundTask(
            f"send alerts to {self._receiver.name}", _MAX_RETRY_DELAY_SECONDS
        )
        # A slow hash, since an address may hold a password that could be guessed.
        self.key = hashlib.scrypt(
            address.encode(errors="replace"), salt=salt.encode(), n=2**14, r=8, p=1, dklen=8
        ).hex()
        self.state = ReceiverState()
        self.unsaved_rejections: collections.deque[Json] = collections.deque()
        self._bucket_full_at = 0.0
        """The monotonic time at which the token bucket will be full again."""
        self._split_messages: list[_Message] = []
        """The unsent parts of a rejected digest, the next one last. They outlast an attempt."""

    def get_status(self) -> Json:
        """Return the receiver's row of status.json."""
        problem = self.background_task.error_message
        if problem is None and self.state.retry_at > time.time():
            problem = "it asked for a delay, which has not yet elapsed"
        return {
            "name": self._receiver.name,
            "problem": problem,
            "rejected": self.state.rejected_count,
            "last_rejection": self.state.last_rejection,
        }

    def advance_delivery(
        self, latest_version: int, is_prompt: bool, is_shutting_down: bool
    ) -> None:
        """Collect the last attempt, and start another if alerts are pending and tokens allow."""
        self.background_task.collect_result()
        if (
            self.state.settled_version >= latest_version
            or self.background_task.is_busy
            or not self.background_task.is_due
            or time.time() < self.state.retry_at
        ):
            return
        used_tokens = max(self._bucket_full_at - time.monotonic(), 0) / SECONDS_PER_MESSAGE
        available_tokens = int(BURST_SIZE - used_tokens)
        if is_shutting_down or available_tokens >= (1 if is_prompt else BURST_SIZE):
            max_separate_messages = min(available_tokens, MAX_SEPARATE_MESSAGES)
            self.background_task.start(
                lambda: self._send_pending(latest_version, max_separate_messages)
            )

    def _send_pending(self, latest_version: int, max_separate_messages: int) -> None:
        unsettled_events, last_version = self._read_unsettled_events(latest_version)
        selector = AlertSelector(Archive(self._state_directory))
        events = selector.select_events(unsettled_events, self._max_age_seconds)
        if not self._split_messages:
            alert_ids = list(events)
            if len(alert_ids) > max_separate_messages:
                messages = [_Message(alert_ids[:MAX_DIGEST_ALERTS], alert_ids[MAX_DIGEST_ALERTS:])]
            else:
                messages = [_Message([alert_id], []) for alert_id in alert_ids]
            for message in messages:
                self._split_messages += self._send_message(message, events, selector)
        while self._split_messages:
            self._split_messages[-1:] = self._send_message(
                self._split_messages[-1], events, selector
            )
        if events.keys() <= self.state.settled_ids:
            later_ids = frozenset(
                alert_id for alert_id in self.state.settled_ids if alert_id[0] > last_version
            )
            self.state = self.state._replace(settled_version=last_version, settled_ids=later_ids)

    def _read_unsettled_events(self, latest_version: int) -> tuple[dict[AlertId, Json], int]:
        """Return a batch of unsettled events, and the last version that the batch covers."""
        events: dict[AlertId, Json] = {}
        byte_count = 0
        for version, content in ALERT_QUEUE.iter_entries(
            self._state_directory, after=self.state.settled_version, until=latest_version
        ):
            for index, event in enumerate(orjson.loads(content)):
                if (version, index) not in self.state.settled_ids:
                    events[version, index] = event
            byte_count += len(content)
            if byte_count >= MAX_BATCH_BYTES:
                return events, version
        return events, latest_version

    def _send_message(
        self, message: _Message, events: dict[AlertId, Json], selector: AlertSelector
    ) -> list[_Message]:
        """Send `message` and settle its alerts. If it is a rejected digest, return its halves.

        Bisection isolates the alerts that the receiver rejects, so the others are delivered.
        """
        listed_ids, counted_ids = ([key for key in ids if key in events] for ids in message)
        if not listed_ids:
            return []
        alert_ids = listed_ids + counted_ids
        try:
            self._receiver.send(
                [events[alert_id] for alert_id in alert_ids],
                [selector.build_alert(events[alert_id]) for alert_id in listed_ids],
            )
        except MessageRejectedError as error:
            self.state = self.state._replace(retry_at=0.0)
            if middle := len(listed_ids) // 2:
                return [
                    _Message(listed_ids[middle:], counted_ids),
                    _Message(listed_ids[:middle], []),
                ]
            # The counted alerts stay unsettled, for the next attempt.
            alert_ids = listed_ids
            self._record_rejection(events[listed_ids[0]], error)
        except DeliveryError as error:
            delay = error.retry_after_seconds
            self.state = self.state._replace(retry_at=time.time() + delay if delay else 0.0)
            raise
        self.state = self.state._replace(
            settled_ids=self.state.settled_ids.union(alert_ids), retry_at=0.0
        )
        now = time.monotonic()
        self._bucket_full_at = min(
            max(self._bucket_full_at, now) + SECONDS_PER_MESSAGE,
            now + BURST_SIZE * SECONDS_PER_MESSAGE,
        )
        return []

    def _record_rejection(self, event: Json, error: MessageRejectedError) -> None:
        name, now = self._receiver.name, format_current_time()
        self.unsaved_rejections.append(
            {"receiver": name, "reason": str(error), "rejected": now, "event": event}
        )
        self.state = self.state._replace(
            rejected_count=self.state.rejected_count + 1, last_rejection=f"{now}: {error}"
        )
        logger.warning(
            "%s rejected the alert for story %s: %s. The alert is set aside in %s",
            name,
            event["story"],
            error,
            ALERT_QUEUE.get_directory(self._state_directory) / REJECTED_FILE,
        )
