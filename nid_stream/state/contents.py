"""The contents of a checkpoint."""

import dataclasses
from typing import Any, Self

import numpy as np
import orjson

from nid_stream.config.run import SavedOptions
from nid_stream.model.pipeline import ModelPipeline
from nid_stream.model.settling import has_settled
from nid_stream.persistence.storage import LongList, StateTree
from nid_stream.snapshot.result import Snapshot
from nid_stream.snapshot.story import StoryEvent
from nid_stream.snapshot.summary import Event


@dataclasses.dataclass
class State:
    """A model, the source positions that correspond exactly to it, and its pending output."""

    model: ModelPipeline
    positions: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Source positions by `Source.key`. Those of sources absent from a run are retained."""
    breaker_states: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The state of each source's `RejectBreaker`, with the same keys as `positions`."""
    options: SavedOptions = dataclasses.field(default_factory=SavedOptions)
    """The read and output settings that later runs inherit."""
    pending_shares: StateTree | None = None
    """The state of the `ShareQueue`: documents whose shares have not been delivered."""
    events: list[Event] = dataclasses.field(default_factory=list)
    story_events: list[StoryEvent] = dataclasses.field(default_factory=list)
    """Like `events`, these accumulate from the last published or superseded snapshot on."""
    matches: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    """The `matched` events of the next publication."""
    match_backlog: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    """The matches that did not fit in `matches`, as one `matching.ArticleMatches` per article."""
    superseded_snapshots: list[tuple[int, bytes]] = dataclasses.field(default_factory=list)
    """The version and JSON of each skipped snapshot that is the last to contain some topic."""
    is_unpublished: bool = False
    """Whether the model's snapshot differs from the last that was published."""
    archive: StateTree | None = None
    """The archive's state at the checkpoint."""

    def add_snapshot(self, snapshot: Snapshot, previous: Snapshot | None) -> None:
        """Queue the model's new `snapshot` and its events for publication."""
        # Articles keep the tags of a settled topic, so it must be published before it ends.
        if (
            previous
            and self.is_unpublished
            and set(previous.topic_ids).difference(snapshot.topic_ids)
            and has_settled(previous, self.model.settings.half_life)
        ):
            content = orjson.dumps(self.attach_events(previous).to_dict())
            self.superseded_snapshots.append((previous.version, content))
            self.events, self.story_events = [], []
        self.events += snapshot.events
        self.story_events += snapshot.story_events
        self.is_unpublished = True

    def attach_events(self, snapshot: Snapshot) -> Snapshot:
        """Return a copy of `snapshot` with all unpublished topic and story events."""
        return dataclasses.replace(
            snapshot, events=tuple(self.events), story_events=tuple(self.story_events)
        )

    def mark_published(self) -> None:
        """Clear the pending events and matches, once the model's snapshot has been published."""
        self.events, self.story_events, self.matches, self.is_unpublished = [], [], [], False

    def to_tree(self) -> StateTree:
        """Return the state as a `StateTree`. Write it before the model learns more records."""
        return {
            "model": self.model.get_state(),
            "positions": self.positions,
            "guards": self.breaker_states,
            "options": self.options.to_dict(),
            "waiting_shares": self.pending_shares,
            "events": [event.to_dict() for event in self.events],
            "story_events": [event.to_dict() for event in self.story_events],
            "matches": self.matches,
            "match_backlog": LongList(self.match_backlog),
            "superseded": [
                (version, np.frombuffer(content, np.uint8))
                for version, content in self.superseded_snapshots
            ],
            "unpublished": self.is_unpublished,
            "archive": self.archive,
        }

    @classmethod
    def from_tree(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `to_tree`."""
        return cls(
            model=ModelPipeline.from_state(tree["model"]),
            positions=tree["positions"],
            breaker_states=tree["guards"],
            options=SavedOptions.from_dict(tree["options"]),
            pending_shares=tree["waiting_shares"],
            events=list(map(Event.from_dict, tree["events"])),
            story_events=list(map(StoryEvent.from_dict, tree["story_events"])),
            matches=tree["matches"],
            match_backlog=tree["match_backlog"],
            superseded_snapshots=[
                (version, content.tobytes()) for version, content in tree["superseded"]
            ],
            is_unpublished=tree["unpublished"],
            archive=tree["archive"],
        )
