"""20 Newsgroups from raw text, with k=20. A group's score is the best single topic's F1 for it on
held-out documents.

In the first table the half-life is 4,000 documents. Each of the twenty groups in turn is withheld
for 10,000 documents, and then makes up 10% of the stream. "Never withheld" is a model of all the
documents, which cannot tell some groups apart either. In the second table five groups are given as
subjects of three words each, and the figures are means over three seeded splits.
"""

from pathlib import Path

import numpy as np

from benchmarks import corpora as datasets
from benchmarks.corpora import Split
from benchmarks.systems import NidStreamText
from benchmarks.tables import format_table
from nid_stream import Snapshot, TopicModel
from nid_stream.evaluation import aligned

CORPUS_NAME, TOPIC_COUNT = "20 Newsgroups", 20
SUBJECTS = {
    "sci.space": ["space", "nasa", "orbit"],
    "sci.med": ["medical", "doctor", "disease"],
    "rec.motorcycles": ["bike", "motorcycle", "ride"],
    "rec.sport.baseball": ["baseball", "pitcher", "inning"],
    "comp.graphics": ["graphics", "image", "polygon"],
}
_INITIAL_DOCUMENTS, _GROUP_DOCUMENTS_PER_STEP = 10_000, 100


def run(corpora_directory: Path, max_groups: int = 20) -> str:
    new_groups_table = measure_new_groups(corpora_directory, max_groups)
    return f"{new_groups_table}\n{measure_subjects(corpora_directory)}"


def measure_new_groups(corpora_directory: Path, max_groups: int = 20) -> str:
    """Return the table of each withheld group's F1 as its documents arrive."""
    split = datasets.split_corpus(corpora_directory, CORPUS_NAME)
    reference_snapshot = _learn_snapshot(split)
    rows = [
        (
            group,
            *_measure_new_group_f1(split, group),
            _compute_f1(split, reference_snapshot, group).max(),
        )
        for group in sorted(set(split.training.labels))[:max_groups]
    ]
    header = ("Group", "F1 after 0 of its documents", "100", "200", "300", "Never withheld")
    return format_table(header, [*rows, ("Mean", *np.mean([row[1:] for row in rows], axis=0))])


def measure_subjects(corpora_directory: Path, split_count: int = 3) -> str:
    """Return the table of each group's F1 with and without `SUBJECTS`."""
    results = []
    for seed in range(split_count):
        split = datasets.split_corpus(corpora_directory, CORPUS_NAME, seed=seed)
        unseeded_snapshot = _learn_snapshot(split)
        seeded_snapshot = _learn_snapshot(split, subjects=SUBJECTS)
        for group in SUBJECTS:
            scores = _compute_f1(split, seeded_snapshot, group)
            is_subject_topic = np.array([topic.name == group for topic in seeded_snapshot.topics])
            results.append(
                (
                    scores[is_subject_topic][0],
                    scores[~is_subject_topic].max(),
                    _compute_f1(split, unseeded_snapshot, group).max(),
                )
            )
    means = np.reshape(results, (split_count, len(SUBJECTS), 3)).mean(axis=0)
    rows = [
        (group, ", ".join(SUBJECTS[group]), *row)
        for group, row in zip(SUBJECTS, means, strict=True)
    ]
    header = ("Group", "Words", "Its named topic", "Best other topic", "Best without subjects")
    return format_table(header, rows)


def _learn_snapshot(split: Split, **settings: object) -> Snapshot:
    system = NidStreamText(TOPIC_COUNT, stories=False, **settings).fit_text(split.training)
    return system.model.refresh()


def _measure_new_group_f1(split: Split, group: str) -> list[float]:
    corpus, rng = split.training, np.random.default_rng(0)
    group_rows = np.flatnonzero(corpus.labels == group)
    other_rows = np.flatnonzero(corpus.labels != group)
    batches = [other_rows[:_INITIAL_DOCUMENTS]]
    for step in range(3):
        start, stop = step * _GROUP_DOCUMENTS_PER_STEP, (step + 1) * _GROUP_DOCUMENTS_PER_STEP
        step_rows = [group_rows[start:stop], other_rows[_INITIAL_DOCUMENTS:][9 * start : 9 * stop]]
        batches.append(rng.permutation(np.concatenate(step_rows)))
    model, scores = TopicModel(TOPIC_COUNT, half_life=4000, stories=False), []
    for batch in batches:
        model.learn_records([corpus.records[row] for row in batch])
        scores.append(float(_compute_f1(split, model.refresh(), group).max()))
    return scores


def _compute_f1(split: Split, snapshot: Snapshot, group: str) -> np.ndarray:
    """Return each topic's F1 for `group`. Each document is assigned to its largest topic."""
    topic_word = aligned(snapshot, split.training.words)
    top_topics = split.scorer.infer_proportions(topic_word).argmax(axis=1)
    is_assigned = top_topics[:, None] == np.arange(len(snapshot.topics))
    is_group = split.held_out.labels == group
    return 2 * is_assigned[is_group].sum(axis=0) / (is_assigned.sum(axis=0) + is_group.sum())
