"""Read a saved file of any released format, and migrate it to the current one.

All other code reads only the current format. Formats 1 and 2 differ only in fields that have
defaults, so one migration serves both.
"""

import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from nid_stream.persistence import storage
from nid_stream.persistence.storage import StateTree
from nid_stream.persistence.validation import StateNode
from nid_stream.text.scripts.rewriting import needs_rewrite

_UNKNOWN_SERIAL = -1
_FORMAT_1_POSITION_LENGTH = 9
_HEADLINE_SKETCH_WORDS = 4
"""The columns that format 3 added to each duplicate sketch. Zeros mean an unknown headline."""
_MAX_REWRITTEN_SHARE = 0.01
"""The share of word uses that foreign names and quotations may account for."""
_INITIAL_FUTURE_COUNT = 1000


def read_tree(
    path: str | os.PathLike[str], kind: str, validate: Callable[[StateNode], None]
) -> StateTree:
    """Load a saved "model", "snapshot" or "checkpoint", migrate it, and pass it to `validate`."""
    version, tree = storage.read_versioned_tree(path, kind)
    with storage.translate_load_errors(path, kind):
        if version < 3:
            _FORMAT_3_MIGRATIONS[kind](tree)
        if version < 4:
            _migrate_to_format_4(kind, tree)
        validate(StateNode(tree))
    return tree


def _migrate_to_format_4(kind: str, tree: StateTree) -> None:
    """Add the fields that format 4 introduced."""
    if kind == "checkpoint":
        tree["state"]["match_backlog"] = []
    if kind == "checkpoint" and tree["state"]["archive"]:
        tree["state"]["archive"].update(token=None, last_timestamp=None)


def _migrate_checkpoint(tree: StateTree) -> None:
    """Format 3 has an archive, which `archive.publications` fills from the journals."""
    state = tree["state"]
    _migrate_model(state["model"])
    untagged = [[record, None, None, False] for record in state["waiting_shares"]]
    state["waiting_shares"] = {"untagged": untagged, "tagged": []}
    state.update(archive=None, story_events=[], matches=[], superseded=[])
    _migrate_positions(state)
    _migrate_events(state["events"])


def _migrate_positions(state: StateTree) -> None:
    """Add modification times to file positions, and leader epochs to Kafka positions.

    This includes the positions that a streak of rejected records may go back to.
    """
    streaks = [(key, guard["streak"]) for key, guard in state["guards"].items() if guard]
    streak_positions = [(key, streak["position"]) for key, streak in streaks if streak]
    for key, position in (*state["positions"].items(), *streak_positions):
        if key == "files":
            for row in position or ():
                tail = slice(_FORMAT_1_POSITION_LENGTH, None)
                row[tail] = _complete_file_position(*row[tail])
        elif key.startswith("kafka:") and position:
            position.setdefault("epochs", {})


def _complete_file_position(
    checked_size: int = 0, full_checksum: int = 0, modified_time: float = 0.0
) -> list[Any]:
    # With the current time, no old generation of a rotated log is taken for a new one.
    return [checked_size, full_checksum, modified_time or time.time(), None, 0]


def _migrate_model(tree: StateTree) -> None:
    _migrate_stories(tree)
    _migrate_encoder(tree["encoder"])
    _migrate_topics(tree)
    _migrate_clock(tree["engine"]["forgetting"])
    trends = tree["engine"]["describer"]["trends"]
    trends["surging"] = np.zeros(len(trends["watched"]), bool)
    if tree["snapshot"]:
        _migrate_snapshot(tree["snapshot"])


def _migrate_stories(tree: StateTree) -> None:
    """Switch stories on, and give old documents a serial number that no new one has."""
    tree["settings"]["stories"] = True
    tree.update(stories=None, next_story_id=0)
    for parent in (tree["intake"], tree["engine"]["narrator"]):
        parent["notes"] = [[*metadata, _UNKNOWN_SERIAL] for metadata in parent["notes"]]


def _migrate_encoder(encoder: StateTree) -> None:
    """Widen the duplicate sketches, and choose the edition of the tokenisation rules.

    A model stays on edition 1 if edition 2 would segment or spell its words differently.
    """
    duplicates, uses = encoder["duplicates"], encoder["phrases"]["uses"]
    duplicates["sketches"] = np.pad(duplicates["sketches"], ((0, 0), (0, _HEADLINE_SKETCH_WORDS)))
    rewritten_uses = uses[np.fromiter(map(needs_rewrite, encoder["words"]), bool)].sum()
    encoder["reader"]["edition"] = 1 if rewritten_uses > _MAX_REWRITTEN_SHARE * uses.sum() else 2


def _migrate_topics(tree: StateTree) -> None:
    """Separate the running statistics from the topics, which take their ids from the snapshot."""
    engine = tree["engine"]
    learner, describer = engine["learner"], engine.pop("narrator")
    engine["describer"] = describer
    document_frequencies = engine.pop("use")
    engine["forgetting"] = {"clock": engine.pop("clock"), "use": document_frequencies}
    top_slots = describer.pop("top")
    first_words = np.full((len(top_slots), 10), -1)
    first_words[:, : top_slots.shape[1]] = top_slots[:, :10]
    learner["identities"] = {
        "next_id": describer.pop("next_id"),
        "top": top_slots,
        "first_words": first_words,
        "subjects": {},
    }
    learner["anchors"] = []  # The next refresh anchors the topics as they are.

    progress, word_count = learner["progress"], len(learner["tokens"])
    learner["statistics"] = {
        "moments": learner.pop("moments"),
        "tokens": learner.pop("tokens"),
        # "use" holds decayed document frequencies, all of them from earlier blocks.
        "document_counts": np.column_stack(
            [document_frequencies[:word_count], np.zeros(word_count)]
        ),
        "lengths": np.full(min(progress["seen"], 200), progress["length"]),
        "seen": progress["seen"],
        "memory": progress["memory"],
    }
    learner["progress"] = {
        "restarted_at": progress["seeded"],
        "unselected": progress["untried"],
        "churn": progress["churn"],
        "unrefined": 0,
        "kept": 1.0,
    }

    snapshot_topics = tree["snapshot"]["topics"] if tree["snapshot"] else []
    del learner["topics"]["origin"]
    learner["topics"]["ids"] = np.array([topic["id"] for topic in snapshot_topics], np.int64)


def _migrate_clock(forgetting: StateTree) -> None:
    """Start the clock's history, and the documents' ages, from its last reading."""
    current_time, recent_times = forgetting["clock"]["now"], forgetting["clock"]["recent"]
    readings = np.array([] if current_time is None else [current_time], float)
    forgetting["clock"] = {
        "recent": recent_times,
        "readings": readings,
        "medians": readings,
        "future_run": _INITIAL_FUTURE_COUNT,
    }
    forgetting["ages"] = {"dates": np.zeros(0), "sizes": np.zeros(0)}


def _migrate_snapshot(tree: StateTree) -> None:
    """Add empty stories and surges. Text is still tokenised as when the topics were learned."""
    tree.update(stories=[], story_events=[])
    tree["lexicon"]["reader"]["edition"] = 1
    for topic in tree["topics"]:
        topic["surging"] = False
    _migrate_events(tree["events"])


def _migrate_events(events: list[StateTree]) -> None:
    """Mark the births of the first topics as initial, and add empty surge details."""
    initial_counts = [
        event["documents"] for event in events if (event["kind"], event["topic"]) == ("born", 0)
    ]
    for event in events:
        is_initial = event["kind"] == "born" and event["documents"] in initial_counts
        event.update(initial=is_initial, rising=[], headlines=[])


_FORMAT_3_MIGRATIONS = {
    "model": _migrate_model,
    "snapshot": _migrate_snapshot,
    "checkpoint": _migrate_checkpoint,
}
