"""A position in a Kafka topic, and its adjustment after log truncation or retention."""

import dataclasses
import logging
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, Self

logger = logging.getLogger(__name__)


def compute_fingerprint(message: Any) -> tuple[int, int]:
    """Return the offset of `message`, and a CRC-32 of its timestamp and value."""
    return message.offset, zlib.crc32(message.value or b"", message.timestamp & 0xFFFFFFFF)


def _log_lost_offsets(source_name: str, partition: int, start: int, stop: int) -> None:
    message = "%s partition %d: the broker has lost %d offsets (%d to %d), already read"
    logger.warning(message, source_name, partition, stop - start, start, stop - 1)


@dataclasses.dataclass(frozen=True)
class TopicPosition:
    """The next offset of each partition, with the data needed to detect a recreated topic.

    `last_read` holds the fingerprint of each partition's last message.
    """

    offsets: Mapping[int, int] = dataclasses.field(default_factory=dict)
    last_read: Mapping[int, tuple[int, int]] = dataclasses.field(default_factory=dict)
    topic_id: str | None = None
    """Brokers before Kafka 2.8 have no topic ids; there, `last_read` is compared with the log."""
    epochs: Mapping[int, tuple[int, int]] = dataclasses.field(default_factory=dict)
    """The leader epoch of each partition's last message, and the offset after that message."""

    def advance_past(self, messages: Iterable[Any]) -> Self:
        """Return the position after `messages`."""
        last_messages = {message.partition: message for message in messages}
        fingerprints = {
            partition: compute_fingerprint(message) for partition, message in last_messages.items()
        }
        position = self.replace_offsets(
            {partition: offset + 1 for partition, (offset, _) in fingerprints.items()}
        )
        epochs = {
            partition: (message.leader_epoch, message.offset + 1)
            for partition, message in last_messages.items()
            if message.leader_epoch >= 0
        }
        return dataclasses.replace(
            position, last_read={**self.last_read, **fingerprints}, epochs={**self.epochs, **epochs}
        )

    def rewind_partition(self, partition: int, end_offset: int, source_name: str) -> Self:
        """Return the position with `partition` rewound to `end_offset`, and log the truncation."""
        epoch, offset = self.epochs[partition]
        _log_lost_offsets(source_name, partition, end_offset, offset)
        last_read = dict(self.last_read)
        last_read.pop(partition, None)
        return dataclasses.replace(
            self.replace_offsets({partition: end_offset}),
            last_read=last_read,
            epochs={**self.epochs, partition: (epoch, end_offset)},
        )

    def replace_offsets(self, offsets: Mapping[int, int]) -> Self:
        """Return a copy in which `offsets` replaces the offsets of its partitions."""
        return dataclasses.replace(self, offsets={**self.offsets, **offsets})

    def clamp_to_bounds(self, bounds: Mapping[int, tuple[int, int]], source_name: str) -> Self:
        """Return the position clamped to each partition's (first, end) offsets, and log any gap."""
        clamped_offsets = {}
        for partition, (first, end) in bounds.items():
            offset = self.offsets.get(partition, first)
            clamped_offsets[partition] = min(max(offset, first), end)
            if offset < first:
                message = "%s partition %d: a gap of %d offsets (%d to %d), removed by retention"
                logger.warning(message, source_name, partition, first - offset, offset, first - 1)
            elif offset > end:
                _log_lost_offsets(source_name, partition, end, offset)
        return self.replace_offsets(clamped_offsets)

    def to_json(self) -> dict[str, Any]:
        """Return the JSON data that checkpoints store."""
        return {
            "offsets": {str(partition): offset for partition, offset in self.offsets.items()},
            "last_read": {
                str(partition): list(fingerprint)
                for partition, fingerprint in self.last_read.items()
            },
            "topic_id": self.topic_id,
            "epochs": {str(partition): list(pair) for partition, pair in self.epochs.items()},
        }

    @classmethod
    def from_json(cls, position: Mapping[str, Any]) -> Self:
        """Create a position from the result of `to_json`."""
        return cls(
            {int(partition): offset for partition, offset in position["offsets"].items()},
            {
                int(partition): tuple(fingerprint)
                for partition, fingerprint in position["last_read"].items()
            },
            position["topic_id"],
            {int(partition): tuple(pair) for partition, pair in position["epochs"].items()},
        )
