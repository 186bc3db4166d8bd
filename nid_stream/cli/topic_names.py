"""Update a topic's name or hidden flag, whether or not a run holds the writer lock."""

import argparse
import logging
import time
from pathlib import Path
from typing import Any

from nid_stream.cli.topics import read_latest_snapshot
from nid_stream.errors import NidStreamError
from nid_stream.state import topic_names

logger = logging.getLogger(__name__)

_PUBLISH_TIMEOUT_SECONDS = 10.0


def add_topic_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the state directory and the topic id."""
    parser.add_argument("state_directory", metavar="DIR", type=Path, help="the state directory")
    parser.add_argument("topic", metavar="ID", type=int, help="the id that `topics` shows")


def update_topic(state_directory: Path, topic_id: int, **fields: Any) -> None:
    """Save `fields` for `topic_id`, and wait until they are published.

    A topic that has ended can be hidden or shown, but not named.
    If another process holds the writer lock, warn and return after `_PUBLISH_TIMEOUT_SECONDS`.
    """

    def read_published_topics() -> dict[int, dict[str, Any]]:
        return {entry["id"]: entry for entry in read_latest_snapshot(state_directory)["topics"]}

    def is_published() -> bool:
        if topic := read_published_topics().get(topic_id):
            return fields.items() <= topic.items()
        return not topic_names.has_unarchived_flags(state_directory, {str(topic_id): fields})

    if topic_id not in read_published_topics():
        if topic_names.read_archived_flag(state_directory, topic_id) is None:
            raise NidStreamError(
                f"there is no topic {topic_id} in {state_directory}: see `nid-stream topics --all`"
            )
        if "name" in fields:
            raise NidStreamError(f"topic {topic_id} has ended, so it cannot be named")
    topic_names.update_entry(state_directory, topic_id, **fields)
    deadline = time.monotonic() + _PUBLISH_TIMEOUT_SECONDS
    while not is_published():
        if _apply_if_unlocked(state_directory):
            return
        if time.monotonic() > deadline:
            logger.warning(
                "the run on %s is busy, and will apply the change when it can", state_directory
            )
            return
        time.sleep(0.1)


def _apply_if_unlocked(path: Path) -> bool:
    from nid_stream.state.directory import StateDirectory, StateLockedError

    try:
        with StateDirectory(path, lock_timeout=0) as state_directory:
            state = state_directory.load_state()
            if state and state.model.snapshot:
                state_directory.resume_archive(state)
                topic_names.apply_names(topic_names.read_names(path), state.model)
                state.is_unpublished = True
                state_directory.save_checkpoint(state)
                state_directory.publish_snapshot(state)
    except StateLockedError:
        return False
    return True
