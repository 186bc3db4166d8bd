"""Send each document's topic shares to a Kafka topic or a file, at least once.

Shares are sent only under a version that has been published with their topics. In a backlog, they
are the shares that a refresh fitted, so that no text is tokenized twice. Otherwise they are
inferred from the published snapshot as the documents arrive.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import orjson
from xxhash import xxh3_128_hexdigest

from nid_stream.archive.writing.deduplication import serialize_fields
from nid_stream.errors import make_encodable
from nid_stream.persistence.storage import StateTree
from nid_stream.records.record import DUPLICATE, NO_STORY, Record, RecordBatch, estimate_bytes
from nid_stream.sinks.base import Sink
from nid_stream.sinks.tags import iter_tag_fields
from nid_stream.snapshot.result import Snapshot
from nid_stream.snapshot.updates import Assignments, ModelUpdate, TopicFit
from nid_stream.utils.retry import BackgroundTask

MAX_PENDING_DOCUMENTS = 5000
"""The limit on documents queued for a failing sink, or with their texts for the first topics."""
MAX_TAGGED_DOCUMENTS = 200_000
"""The limit on documents queued, without their texts, for a publication or a healthy sink."""
MAX_QUEUED_BYTES = 64 << 20
"""The limit on the size of the tagged documents, and on that of the untagged backlog."""
MAX_BYTES_WITHOUT_TOPICS = 256 << 20
"""The limit on the untagged backlog before the first topics, when tagging gives empty shares."""
MAX_ID_LENGTH = 10_000
"""In characters. A message too large for the broker would block all later messages."""
_MESSAGES_PER_DELIVERY = 5000


@dataclasses.dataclass(slots=True)
class _UntaggedDocument:
    record: Record
    serial: int | None
    """None for a record that was read again, which the model never sees."""
    story_id: int | None = None
    is_duplicate: bool = False
    byte_count: int = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self.byte_count = estimate_bytes([self.record])


@dataclasses.dataclass
class _TaggedGroup:
    """Documents with their shares under one snapshot of the model."""

    model_version: int
    version: int | None
    """The first publication that has the snapshot's topics, once that is known."""
    labels: list[tuple[int, str]]
    documents: list[tuple[Any, ...]]
    """The key, id, time and story of each, and whether it is a duplicate."""
    shares: np.ndarray
    fits: np.ndarray

    @functools.cached_property
    def byte_count(self) -> int:
        """The approximate memory usage of the documents and their shares."""
        return estimate_bytes(self.documents) + self.shares.nbytes

    def get_state(self) -> StateTree:
        """Return the fields under their saved keys."""
        return {
            "made_by": self.model_version,
            "version": self.version,
            "labels": self.labels,
            "documents": self.documents,
            "shares": self.shares,
            "fits": self.fits,
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `get_state`."""
        return cls(
            model_version=tree["made_by"],
            version=tree["version"],
            labels=tree["labels"],
            documents=tree["documents"],
            shares=tree["shares"],
            fits=tree["fits"],
        )


class ShareQueue:
    """Queues documents until they are tagged, published and delivered. Saved in checkpoints."""

    def __init__(self, sink: Sink, tree: StateTree | None) -> None:
        self.background_task = BackgroundTask(f"send shares to {sink.name}")
        self._sink = sink
        tree = tree or {"untagged": [], "tagged": []}
        self._untagged_documents = [
            _UntaggedDocument(Record(*row[0]), *row[1:]) for row in tree["untagged"]
        ]
        self._tagged_groups = list(map(_TaggedGroup.from_state, tree["tagged"]))
        self._unassigned_by_serial: dict[int, _UntaggedDocument] = {}
        self._in_flight_group_count = 0

    def get_state(self) -> StateTree:
        """Return the `tree` argument that restores this queue."""
        untagged = [
            (entry.record, entry.serial, entry.story_id, entry.is_duplicate)
            for entry in self._untagged_documents
        ]
        return {
            "untagged": untagged,
            "tagged": [group.get_state() for group in self._tagged_groups],
        }

    @property
    def is_empty(self) -> bool:
        """Whether no tagged document is waiting."""
        return not self._tagged_groups

    def has_untagged_backlog(self, unrefreshed_count: int, has_topics: bool) -> bool:
        """Return whether the untagged documents before the last `unrefreshed_count` reach a limit.

        The model's next refresh may not tag those. The size of its block bounds the others.
        """
        backlog_count = max(len(self._untagged_documents) - unrefreshed_count, 0)
        if backlog_count >= MAX_PENDING_DOCUMENTS:
            return True
        byte_count = sum(entry.byte_count for entry in self._untagged_documents[:backlog_count])
        return byte_count >= (MAX_QUEUED_BYTES if has_topics else MAX_BYTES_WITHOUT_TOPICS)

    @property
    def is_full(self) -> bool:
        """Whether reading must pause until a delivery or a publication."""
        if sum(group.byte_count for group in self._tagged_groups) >= MAX_QUEUED_BYTES:
            return True
        tagged_count = sum(len(group.documents) for group in self._tagged_groups)
        return tagged_count >= (
            MAX_PENDING_DOCUMENTS if self.background_task.error_message else MAX_TAGGED_DOCUMENTS
        )

    def add_records(self, batch: RecordBatch, is_unseen: Sequence[bool], first_serial: int) -> None:
        """Queue `batch`. Those marked `is_unseen` have serial numbers from `first_serial` on."""
        serials = itertools.count(first_serial)
        for record, has_serial in zip(batch.to_records(), is_unseen, strict=True):
            serial = next(serials) if has_serial else None
            entry = _UntaggedDocument(record, serial, is_duplicate=not has_serial)
            self._untagged_documents.append(entry)
            if entry.serial is not None:
                self._unassigned_by_serial[entry.serial] = entry

    def apply_update(self, update: ModelUpdate) -> None:
        """Record the documents' stories and, once the topics have settled, their fitted shares."""
        for assignments in update.assignments:
            self._add_assignments(assignments)
        if update.fit and update.fit.is_settled:
            self._tag_documents(update.fit)

    def _add_assignments(self, assignments: Assignments) -> None:
        columns = assignments.serials, assignments.outcomes, assignments.story_ids
        for serial, outcome, story_id in np.column_stack(columns).tolist():
            if entry := self._unassigned_by_serial.pop(serial, None):
                entry.story_id = None if story_id == NO_STORY else story_id
                entry.is_duplicate = outcome == DUPLICATE

    def _tag_documents(self, fit: TopicFit) -> None:
        """Tag the documents that have outcomes. Infer the shares of those that `fit` lacks."""
        snapshot, entries = fit.snapshot, self._pop_assigned()
        row_by_serial = {serial: row for row, serial in enumerate(fit.serials.tolist())}
        rows = np.array([row_by_serial.get(entry.serial, -1) for entry in entries], np.int64)
        shares, fits = np.zeros((len(rows), len(snapshot.topics)), np.float32), np.zeros(len(rows))
        if (is_fitted := rows >= 0).any():
            shares[is_fitted] = fit.compute_shares(rows[is_fitted])
            fitted_documents = fit.documents.take(rows[is_fitted])
            fits[is_fitted] = snapshot.compute_fits(
                fitted_documents, shares[is_fitted], fitted_documents.sum_rows()
            )
        if not is_fitted.all():
            records = [entries[row].record for row in np.flatnonzero(~is_fitted)]
            shares[~is_fitted], fits[~is_fitted] = snapshot.compute_shares_and_fits(records)
        self._add_tagged_groups(entries, snapshot, None, shares, fits)

    def infer_shares(self, snapshot: Snapshot, version: int) -> None:
        """Tag the documents that have outcomes, using the snapshot published as `version`."""
        if entries := self._pop_assigned():
            shares_and_fits = snapshot.compute_shares_and_fits([entry.record for entry in entries])
            self._add_tagged_groups(entries, snapshot, version, *shares_and_fits)

    def _pop_assigned(self) -> list[_UntaggedDocument]:
        """Remove and return the untagged documents before the first that awaits its outcome."""
        unassigned_rows = (
            row
            for row, entry in enumerate(self._untagged_documents)
            if entry.serial in self._unassigned_by_serial
        )
        end = next(unassigned_rows, len(self._untagged_documents))
        entries = self._untagged_documents[:end]
        del self._untagged_documents[:end]
        return entries

    def _add_tagged_groups(
        self,
        entries: list[_UntaggedDocument],
        snapshot: Snapshot,
        version: int | None,
        shares: np.ndarray,
        fits: np.ndarray,
    ) -> None:
        documents = []
        for entry in entries:
            record = entry.record
            # The key is a content hash, so it is the same when a document is read again.
            key = xxh3_128_hexdigest(serialize_fields(tuple(record)))
            record_id = record.id and make_encodable(record.id[:MAX_ID_LENGTH])
            documents.append((key, record_id, record.time, entry.story_id, entry.is_duplicate))
        labels = [(topic.id, topic.label) for topic in snapshot.topics]
        for start in range(0, len(entries), _MESSAGES_PER_DELIVERY):
            rows = slice(start, start + _MESSAGES_PER_DELIVERY)
            columns = documents[rows], shares[rows], fits[rows]
            self._tagged_groups.append(_TaggedGroup(snapshot.version, version, labels, *columns))

    def assign_versions(self, get_published_version: Callable[[int], int]) -> None:
        """Set each group's published version from its model version, unless it is already set."""
        for group in self._tagged_groups:
            group.version = group.version or get_published_version(group.model_version)

    def advance(self, latest_snapshot: Mapping[str, Any] | None) -> bool:
        """Send the groups that `latest_snapshot` covers. Return whether a delivery completed."""
        if has_delivered := self.background_task.collect_result():
            del self._tagged_groups[: self._in_flight_group_count]
        if latest_snapshot and self.background_task.is_due and not self.background_task.is_busy:
            ready_groups = [
                group
                for group in self._tagged_groups
                if group.version and group.version <= latest_snapshot["version"]
            ]
            # After a failure, send one group at a time, to limit the duplicates from a retry.
            ready_groups = ready_groups[:1] if self.background_task.error_message else ready_groups
            if ready_groups:
                self._in_flight_group_count = len(ready_groups)
                self.background_task.start(
                    functools.partial(self._send_groups, ready_groups, latest_snapshot)
                )
        return has_delivered

    def _send_groups(self, groups: list[_TaggedGroup], latest_snapshot: Mapping[str, Any]) -> None:
        latest_labels = {topic["id"]: topic["label"] for topic in latest_snapshot["topics"]}
        messages = []
        for group in groups:
            labels = dict(group.labels)
            if group.version == latest_snapshot["version"]:
                labels = {
                    topic_id: latest_labels.get(topic_id, label)
                    for topic_id, label in labels.items()
                }
            times = [document[2] for document in group.documents]
            tags = iter_tag_fields(labels, group.version, group.shares, group.fits, times)
            for document, fields in zip(group.documents, tags, strict=True):
                key, record_id, _, story_id, is_duplicate = document
                value = {
                    "key": key,
                    "id": record_id,
                    **fields,
                    "story": story_id,
                    "duplicate": is_duplicate,
                }
                messages.append((key.encode(), orjson.dumps(value)))
            if len(messages) >= _MESSAGES_PER_DELIVERY or group is groups[-1]:
                self._sink.deliver(messages)
                messages = []
