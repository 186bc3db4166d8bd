"""User-assigned topic names and hidden flags.

Commands write them to a file. The process that holds the writer lock applies them to the model.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nid_stream.errors import DamagedFileError
from nid_stream.snapshot.paths import TOPIC_NAMES_FILE, read_if_present
from nid_stream.utils import atomic

if TYPE_CHECKING:
    from nid_stream.model.pipeline import ModelPipeline

TopicNames = dict[str, dict[str, Any]]
"""By topic id: its "name", whether it is "hidden", or both."""

_FIELD_TYPES: dict[str, Any] = {"name": str | None, "hidden": bool}


def read_names(state_directory: Path) -> TopicNames:
    """Return the saved names. Raise `DamagedFileError` if the file is invalid."""
    try:
        names: TopicNames = json.loads(read_if_present(state_directory / TOPIC_NAMES_FILE) or "{}")
        fields = [field for entry in names.values() for field in entry.items()]
        if all(isinstance(value, _FIELD_TYPES[name]) for name, value in fields):
            return names
    except ValueError, KeyError, AttributeError:
        pass
    raise DamagedFileError(f"{state_directory / TOPIC_NAMES_FILE} is damaged: fix or delete it")


def get_hidden_ids(names: TopicNames) -> set[int]:
    """Return the ids of the hidden topics."""
    return {int(topic_id) for topic_id, entry in names.items() if entry.get("hidden")}


def update_entry(state_directory: Path, topic_id: int, **fields: Any) -> None:
    """Durably set `fields` ("name", "hidden" or both) in the entry of `topic_id`."""
    from filelock import FileLock

    with FileLock(state_directory / "names.lock", mode=0o600):
        names = read_names(state_directory)
        names.setdefault(str(topic_id), {}).update(fields)
        atomic.write_bytes(state_directory / TOPIC_NAMES_FILE, json.dumps(names, indent=1).encode())


def record_inherited_flags(state_directory: Path, snapshots: Iterable[dict[str, Any]]) -> None:
    """Save the hidden flags that topics in `snapshots` inherited from their predecessors."""
    hidden_ids = {
        topic["id"] for snapshot in snapshots for topic in snapshot["topics"] if topic["hidden"]
    }
    names = read_names(state_directory) if hidden_ids else {}
    for topic_id in hidden_ids:
        if "hidden" not in names.get(str(topic_id), {}):
            update_entry(state_directory, topic_id, hidden=True)


def read_archived_flag(state_directory: Path, topic_id: int) -> bool | None:
    """Return the archive's hidden flag of a current or ended topic, or None if it is unknown."""
    from nid_stream.archive.reader import Archive

    row = Archive(state_directory).topic_row(topic_id, hidden=True)
    return None if row is None else bool(row["hidden"])


def has_unarchived_flags(state_directory: Path, names: TopicNames) -> bool:
    """Return whether a hidden flag in `names` differs from the archive's.

    An ended topic is not in the model, so its flag takes effect only at the next publication.
    """
    return any(
        read_archived_flag(state_directory, int(topic_id)) == (not entry["hidden"])
        for topic_id, entry in names.items()
        if "hidden" in entry
    )


def apply_names(names: TopicNames, model: ModelPipeline) -> bool:
    """Name and hide the topics that still exist, and return whether that changed any."""
    previous_topics = model.snapshot.topics if model.snapshot else ()
    for topic in previous_topics:
        entry = names.get(str(topic.id), {})
        if entry.get("name", topic.name) != topic.name:
            model.name_topic(topic.id, entry["name"])
        if entry.get("hidden", topic.hidden) != topic.hidden:
            model.hide_topic(topic.id, entry["hidden"])
    current_topics = model.snapshot.topics if model.snapshot else ()
    previous_values = [(topic.name, topic.hidden) for topic in previous_topics]
    return previous_values != [(topic.name, topic.hidden) for topic in current_topics]
