"""The topic stage: weight a block of documents, learn its topics, and describe them."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nid_stream.compute.sparse import Documents, compute_index_mapping
from nid_stream.compute.threads import limit_blas_threads
from nid_stream.config.model import ModelSettings
from nid_stream.errors import sanitize_text
from nid_stream.model.forgetting import Forgetting
from nid_stream.model.subjects import Subjects, find_seed_slots
from nid_stream.persistence.storage import StateTree
from nid_stream.snapshot.metadata import DocumentMetadata, extract_times
from nid_stream.snapshot.result import Snapshot
from nid_stream.text import Encoder
from nid_stream.topics.description.describer import TopicDescriber, TopicDescription
from nid_stream.topics.learner import Learner, RefreshResult
from nid_stream.topics.plan import Estimator, RefreshOptions

logger = logging.getLogger(__name__)


class LearnedBlock(NamedTuple):
    """The learner's result, the metadata of the learned documents, and the retained words."""

    refresh_result: RefreshResult
    metadata: list[DocumentMetadata]
    keep_mask: np.ndarray


class TopicStage:
    """Owns the state that changes only at a refresh."""

    def __init__(self, estimator: Estimator) -> None:
        self.forgetting = Forgetting()
        self.learner = Learner(estimator)
        self.describer = TopicDescriber()
        self._backup: StateTree | None = None
        self._warned_subjects: set[str] = set()

    def learn_block(
        self,
        block: Documents,
        metadata: list[DocumentMetadata],
        encoder: Encoder,
        settings: ModelSettings,
        previous_snapshot: Snapshot | None,
    ) -> LearnedBlock:
        """Run the slow phase of a refresh. `roll_back` undoes it, until `commit` is called."""
        self.roll_back()
        self._backup = self.get_state()
        learner, half_life = self.learner, settings.half_life
        previous_topics = previous_snapshot.topics if previous_snapshot else ()
        named_ids = {topic.id for topic in previous_topics if topic.name}
        damping, top_slots = learner.estimator.damping, learner.identities.top_words
        with limit_blas_threads():
            block, weights, rows, decay_factor, keep_mask = self.forgetting.weight_block(
                block, extract_times(metadata), half_life, encoder, damping, top_slots
            )
            mapping, n_words = compute_index_mapping(keep_mask), int(keep_mask.sum())
            if not keep_mask.all():
                learner.renumber(mapping, n_words)
            seeds = find_seed_slots(settings.subjects, encoder, mapping)
            options = RefreshOptions(settings.n_topics, half_life is not None, named_ids, seeds)
            refresh_result = learner.learn(block, weights, decay_factor, n_words, options)
        return LearnedBlock(refresh_result, [metadata[row] for row in rows.tolist()], keep_mask)

    def roll_back(self) -> None:
        """Undo `learn_block` and `describe_topics`, unless `commit` has followed them."""
        if self._backup is not None:
            self.restore_state(self._backup)
            self._backup = None

    def commit(self) -> None:
        """Make the refresh permanent."""
        self._backup = None

    def describe_topics(
        self,
        learned_block: LearnedBlock,
        encoder: Encoder,
        previous_snapshot: Snapshot | None,
        document_counts: Mapping[str, int],
    ) -> tuple[Snapshot, TopicDescription]:
        """Return the next snapshot and its description.

        `encoder` must already have been trimmed to `learned_block.keep_mask`.
        """
        with limit_blas_threads():
            description = self.describer.describe_topics(
                self.learner,
                learned_block.refresh_result,
                encoder,
                previous_snapshot.topics if previous_snapshot else (),
                learned_block.metadata,
                document_counts["learned"],
                self.forgetting.clock.now,
            )
        version = previous_snapshot.version + 1 if previous_snapshot else 1
        return self.build_snapshot(version, document_counts, description, encoder), description

    def build_snapshot(
        self,
        version: int,
        document_counts: Mapping[str, int],
        description: TopicDescription,
        encoder: Encoder,
    ) -> Snapshot:
        """Return a snapshot of the learner's current topics, which `description` must match."""
        learner = self.learner
        return Snapshot(
            version,
            document_counts,
            self.forgetting.clock.now,
            description.topics,
            description.events,
            learner.prior_fit.prior,
            description.correlations,
            learner.statistics.token_counts,
            encoder.freeze(),
            learner.topics.counts,
            learner.topics.mass,
        )

    def warn_about_unseen_subjects(self, subjects: Subjects) -> None:
        """Log, once for each, the subjects that have no topic because their words are unseen."""
        if not len(self.learner.topics):
            return
        unseen_names = subjects.keys() - self.learner.identities.subject_ids.keys()
        for name in sorted(unseen_names - self._warned_subjects):
            self._warned_subjects.add(name)
            logger.warning(
                "None of the words of the subject %r has been seen (%s; stop words never are). "
                "It gets its topic when one of them is.",
                name,
                sanitize_text(", ".join(subjects[name]), 200),
            )

    def get_state(self) -> StateTree:
        """Return the argument of `restore_state`."""
        return {
            "forgetting": self.forgetting.get_state(),
            "learner": self.learner.get_state(),
            "describer": self.describer.get_state(),
        }

    def restore_state(self, tree: StateTree) -> None:
        """Restore the state that `get_state` returned."""
        self.forgetting = Forgetting.from_state(tree["forgetting"])
        self.learner.restore_state(tree["learner"])
        self.describer.restore_state(tree["describer"])
