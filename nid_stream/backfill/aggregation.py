"""Merge the shards' surveys into one vocabulary, one clock and one set of statistics."""

import collections

import numpy as np

from nid_stream.backfill.sampling import WindowSample
from nid_stream.backfill.survey import ShardSurvey
from nid_stream.backfill.tasks import Job
from nid_stream.compute.sparse import compute_index_mapping
from nid_stream.model.topic_stage import TopicStage
from nid_stream.persistence.storage import StateTree
from nid_stream.snapshot.result import Snapshot
from nid_stream.spectral.moments import scatter_rows
from nid_stream.text import Encoder
from nid_stream.text.filters.duplicates import DuplicateFilter
from nid_stream.topics.learner import RefreshResult
from nid_stream.topics.statistics import StreamStatistics
from nid_stream.topics.topic_set import TopicSet
from nid_stream.topics.tracking.trends import Trends


class SurveyAggregator:
    """The coordinator's merged model state. Surveys must be added in reading order."""

    def __init__(self, job: Job) -> None:
        self.job, self.topic_stage = job, TopicStage(job.estimator)
        self.learner = self.topic_stage.learner
        self.learner.statistics = StreamStatistics(
            job.estimator.create_moments(job.refresh_options.max_topics)
        )
        self.encoder = Encoder(job.estimator.max_words)
        self.outcome_counts: collections.Counter[str] = collections.Counter()
        self.shard_weights = np.zeros(0)
        """The decayed weight of each shard's newest document."""
        self._duplicates = DuplicateFilter()
        self.first_rows: list[int] = []
        """The number of documents added to the duplicate ring buffer before each shard."""

    def add_survey(self, survey: ShardSurvey) -> None:
        """Merge a shard's survey, and trim the vocabulary as a refresh does."""
        learner, forgetting = self.learner, self.topic_stage.forgetting
        weight, decay_factor = survey.timeline.replay(forgetting)
        self.shard_weights = np.append(self.shard_weights * decay_factor, weight)
        self.outcome_counts.update(survey.outcome_counts)
        self.first_rows.append(self._duplicates.document_count)
        self._duplicates.extend(survey.duplicates)
        slots = self.encoder.assign_slots(survey.words, survey.is_counted)
        survey.statistics.renumber(slots, len(self.encoder))
        learner.statistics.merge(survey.statistics, weight, decay_factor, learner.rng)
        word_usage = scatter_rows(survey.word_usage * weight, slots, len(self.encoder))
        keep_mask = forgetting.update_frequencies(
            word_usage,
            decay_factor,
            survey.outcome_counts["learned"],
            self.job.settings.half_life,
            self.encoder,
        )
        if not keep_mask.all():
            self.encoder.trim(keep_mask)
            learner.renumber(compute_index_mapping(keep_mask), len(self.encoder))

    def adopt_encoder(self, encoder_state: StateTree) -> None:
        """Switch to a shard's encoder, to inherit its phrases, boilerplate and languages."""
        encoder_state = encoder_state | {"duplicates": self._duplicates.get_state()}
        merged_encoder, self.encoder = self.encoder, Encoder.from_state(encoder_state)
        self.encoder.trim(merged_encoder.freeze().find_slots(self.encoder.words) >= 0)
        slots = self.encoder.assign_slots(merged_encoder.words, merged_encoder.get_counted_mask())
        self.learner.renumber(slots, len(merged_encoder))
        forgetting = self.topic_stage.forgetting
        forgetting.document_frequencies = scatter_rows(
            forgetting.document_frequencies, slots, len(merged_encoder)
        )

    def build_snapshot(self, sample: WindowSample, history: Trends) -> Snapshot:
        """Assign topic ids, and return the first snapshot."""
        topic_stage, learner = self.topic_stage, self.learner
        changes = learner.assign_ids(TopicSet.create_empty())
        refresh_result = RefreshResult(learner.window, np.arange(len(learner.window)), changes)
        learned_count, now = self.outcome_counts["learned"], topic_stage.forgetting.clock.now
        description = topic_stage.describer.describe_topics(
            learner, refresh_result, self.encoder, (), sample.metadata, learned_count, now, history
        )
        document_counts = {"read": self.outcome_counts.total(), **self.outcome_counts}
        return topic_stage.build_snapshot(1, document_counts, description, self.encoder)
