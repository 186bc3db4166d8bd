"""`Snapshot`: the topics and stories at one moment, with all that inference needs."""

import dataclasses
import functools
import itertools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nid_stream import priors
from nid_stream.compute import simd
from nid_stream.compute.sparse import Documents
from nid_stream.errors import DamagedFileError, NidStreamError
from nid_stream.persistence import migrations, storage
from nid_stream.persistence.storage import StateTree
from nid_stream.priors import Prior
from nid_stream.records import inputs
from nid_stream.records.fields import objects
from nid_stream.records.record import Record
from nid_stream.snapshot.notebook import render_snapshot
from nid_stream.snapshot.paths import LATEST_FILE, get_snapshot_path, read_if_present
from nid_stream.snapshot.story import Story, StoryEvent
from nid_stream.snapshot.summary import Event, Topic, format_timestamp
from nid_stream.snapshot.validation import validate_snapshot
from nid_stream.text import Lexicon
from nid_stream.text.tokens.tokenizing import Tokenizer
from nid_stream.topics.em.refinement import create_uniform_mixtures, fit_mixtures
from nid_stream.topics.prior.inference import Inference
from nid_stream.topics.typicality import Typicality
from nid_stream.utils.log_deduplicator import LogDeduplicator

SCHEMA_VERSION = 1

Shares = dict[int, float]


class FrozenCounts(dict[str, int]):
    """An immutable dict of document counts."""

    def _reject_mutation(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError("a snapshot is immutable")

    __setitem__ = __delitem__ = __ior__ = _reject_mutation
    clear = pop = popitem = setdefault = update = _reject_mutation

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenCounts, (dict(self),)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """The topics and stories at one moment. It is immutable, and safe to share between threads.

    Get one from `TopicModel.refresh`, `TopicModel.snapshot` or `Snapshot.load`.

    Attributes
    ----------
    version : increases with each snapshot of a model
    documents : the counts "read", "learned", "duplicate", "empty" and "rejected" since the start
    time : the event time in seconds since the epoch, or None if no document has a time
    topics : in order of id; empty until enough documents have been learned
    events : the topic events since the previous snapshot
    prior : the prior on the topic shares of a document
    correlations : (topics, topics) correlations of the topic shares in recent documents
    word_counts : (words,) the decayed count of each of `words`
    stories : the largest current stories and the recently announced ones, largest first
    story_events : the story events since the previous snapshot

    Examples
    --------
    >>> from nid_stream import TopicModel
    >>> model = TopicModel(n_topics=2)
    >>> model.learn_many([{"bank": 2, "rates": 1}, {"goal": 2, "match": 1}] * 20)
    >>> snapshot = model.refresh()
    >>> snapshot
    <Snapshot 1: 2 topics, 40 documents>
    >>> snapshot.topic_word.shape
    (2, 4)
    >>> snapshot.columns_of(["bank", "unknown"]).tolist()
    [0, -1]
    >>> max(snapshot.transform_one("The bank raised its rates").values()) > 0.8
    True
    >>> snapshot.transform_counts([[2, 1], [0, 3], [0, 0]], ["bank", "goal"]).shape
    (3, 2)
    """

    version: int
    documents: Mapping[str, int]
    time: float | None
    topics: tuple[Topic, ...]
    events: tuple[Event, ...]
    prior: Prior
    correlations: np.ndarray
    word_counts: np.ndarray
    _lexicon: Lexicon
    _counts: np.ndarray
    _mass: np.ndarray
    stories: tuple[Story, ...] = ()
    story_events: tuple[StoryEvent, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "documents", FrozenCounts(self.documents))
        object.__setattr__(self, "correlations", _make_read_only_view(self.correlations))
        object.__setattr__(self, "word_counts", _make_read_only_view(self.word_counts))

    def __repr__(self) -> str:
        sizes = f"{len(self.topics)} topics, {self.n_documents:,} documents"
        return f"<Snapshot {self.version}: {sizes}>"

    def _repr_html_(self) -> str:
        return render_snapshot(self.to_dict())

    @property
    def n_documents(self) -> int:
        """The number of documents learned."""
        return self.documents["learned"]

    @functools.cached_property
    def topic_ids(self) -> tuple[int, ...]:
        """The id of each row of `topic_word`."""
        return tuple(topic.id for topic in self.topics)

    @property
    def words(self) -> Sequence[str]:
        """The word of each column of `topic_word`."""
        return self._lexicon.words

    def columns_of(self, words: Sequence[str]) -> np.ndarray:
        """Return each word's column of `topic_word`, or -1 if unknown. Shape (len(words),)."""
        return self._lexicon.find_slots(words)

    @property
    def shares(self) -> np.ndarray:
        """Each topic's share of the decayed documents, of shape (topics,)."""
        return np.array([topic.share for topic in self.topics])

    @functools.cached_property
    def topic_word(self) -> np.ndarray:
        """Read-only word probabilities of shape (topics, words). Each row sums to 1."""
        if not self.topics:
            return _make_read_only_view(np.zeros((0, len(self.words))))
        rows = self._counts[:, : len(self.topics)].T.astype(float, order="C")
        rows /= rows.sum(axis=1, keepdims=True)
        return _make_read_only_view(rows)

    def transform_one(self, x: str | Mapping[Any, float]) -> Shares:
        """Return `{topic id: share}` for one document. The shares sum to 1.

        The result is empty if there are no topics, or if no word of `x` is known.

        Parameters
        ----------
        x
            Raw text, or `{word: count}`.
        """
        x, lexicon = inputs.coerce_document(x), self._lexicon
        if isinstance(x, str):
            return self._infer_share_dicts(lexicon.encode_texts([x], [None]))[0]
        return self._infer_share_dicts(inputs.encode_query(x, lexicon.find_slots))[0]

    def transform_many(self, X: Any) -> Any:
        """Return the topic shares of several documents.

        Parameters
        ----------
        X
            A sequence of texts or mappings, a series of texts, or a data frame of articles or of
            word counts.

        Returns
        -------
        For a sequence, a list of the results of `transform_one`. Otherwise a data frame of shape
        (documents, topics) with a column for each topic id, and zeros in rows with no known word.
        """
        if inputs.is_frame(X) and objects.is_article_frame(X):
            records = objects.convert_to_records(X, log_deduplicator=LogDeduplicator(silent=True))
            documents, _ = self._encode_records(records)
        elif inputs.is_frame(X):
            documents = inputs.validate_frame(X).map_to_slots(self._lexicon.find_slots)
        else:
            items = inputs.coerce_documents(X)
            documents, _ = self._encode_documents(items, [None] * len(items))
            if not inputs.is_series(X):
                return self._infer_share_dicts(documents)
        return inputs.build_frame_like(X, self._infer_shares(documents), self.topic_ids)

    def transform_counts(self, X: Any, words: Sequence[Any]) -> np.ndarray:
        """Return shares of shape (documents, topics), with zeros in rows with no known word.

        Parameters
        ----------
        X
            Word counts: a SciPy sparse matrix or an array, of shape (documents, len(words)).
        words
            The column names in order, or `{word: column}`.
        """
        return self._infer_shares(
            inputs.validate_matrix(X, words).map_to_slots(self._lexicon.find_slots)
        )

    def transform_records(self, records: Sequence[Record]) -> np.ndarray:
        """Return shares of shape (records, topics), with zeros in rows with no known word."""
        return self._infer_shares(self._encode_records(records)[0])

    def compute_shares_and_fits(self, records: Sequence[Record]) -> tuple[np.ndarray, np.ndarray]:
        """Return the result of `transform_records`, and each record's fit from 0 to 1."""
        documents, lengths = self._encode_records(records)
        shares = self._infer_shares(documents)
        return shares, self.compute_fits(documents, shares, lengths)

    def compute_fits(
        self, documents: Documents, shares: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """Return the fit of each of `documents`, whose slots are indices into `self.words`."""
        if not self.topics:
            return np.zeros(len(documents))
        return self._typicality.compute_fits(documents, shares, lengths)

    def find_top_topics(self, documents: Documents) -> list[int | None]:
        """Return the id of each document's largest topic, or None for an empty document.

        The slots of `documents` are indices into `self.words`.
        """
        mixtures = create_uniform_mixtures(documents, len(self.topics))
        fit_mixtures(documents, mixtures, self._counts, 1 / self._mass, steps=8)
        top_columns = mixtures[:, : len(self.topics)].argmax(axis=1)
        columns = zip(top_columns.tolist(), documents.sizes.tolist(), strict=True)
        return [self.topic_ids[column] if size else None for column, size in columns]

    def _encode_records(self, records: Sequence[Record]) -> tuple[Documents, np.ndarray]:
        return self._encode_documents([r.text for r in records], [r.title for r in records])

    def _encode_documents(
        self, items: Sequence[Any], titles: Sequence[str | None]
    ) -> tuple[Documents, np.ndarray]:
        """Return the counts of known words, and each document's length with unknown words."""
        chunks, lengths = [], []
        for is_text, group in itertools.groupby(
            zip(items, titles, strict=True), lambda pair: isinstance(pair[0], str)
        ):
            texts, group_titles = zip(*group, strict=True)
            if is_text:
                documents, word_counts = self._lexicon.count_words(texts, group_titles)
                chunks.append(documents)
                lengths += word_counts.tolist()
            else:
                chunks += [inputs.encode_query(bag, self._lexicon.find_slots) for bag in texts]
                lengths += [sum(bag.values()) for bag in texts]
        return Documents.concatenate(chunks), np.array(lengths, float)

    def _infer_share_dicts(self, documents: Documents) -> list[Shares]:
        ids, rows = self.topic_ids, self._infer_shares(documents).tolist()
        return [dict(zip(ids, row, strict=True)) if any(row) else {} for row in rows]

    def _infer_shares(self, documents: Documents) -> np.ndarray:
        if not self.topics:
            return np.zeros((len(documents), 0))
        shares = self._inference.infer_proportions(documents)
        if len(documents) != 1 or not len(documents.words):
            shares[documents.sizes == 0] = 0
        return shares

    @functools.cached_property
    def _inference(self) -> Inference:
        return Inference(self._counts, self.shares, self.prior, totals=self._mass)

    @functools.cached_property
    def _typicality(self) -> Typicality:
        return Typicality(self._counts, self._mass, self.word_counts)

    def to_dict(self) -> StateTree:
        """Return the content of `latest.json`, without the fields that a run adds."""
        weights = dict(zip(("v", "v1", "v2"), map(float, self.prior.weights), strict=True))
        return {
            "schema": SCHEMA_VERSION,
            "version": self.version,
            "time": format_timestamp(self.time),
            "documents": dict(self.documents),
            "topics": [topic.to_dict() for topic in self.topics],
            "prior": {"family": self.prior.family, **weights, "parameters": self.prior.parameters},
            "events": [event.to_dict() for event in self.events],
            "stories": [story.to_dict() for story in self.stories],
            "story_events": [event.to_dict() for event in self.story_events],
        }

    def get_state(self) -> StateTree:
        """Return the argument of `from_state`."""
        content = self.to_dict()
        return {
            **content,
            "topics": storage.LongList(content["topics"]),
            "time": self.time,
            "prior": self.prior.get_state(),
            "correlations": self.correlations,
            "word_counts": self.word_counts,
            "lexicon": self._lexicon.get_state(),
            "counts": self._counts,
            "mass": self._mass,
        }

    @classmethod
    def from_state(cls, tree: StateTree, tokenizer: Tokenizer | None = None) -> Snapshot:
        """Build a snapshot from the result of `get_state`."""
        return cls(
            tree["version"],
            tree["documents"],
            tree["time"],
            tuple(map(Topic.from_dict, tree["topics"])),
            tuple(map(Event.from_dict, tree["events"])),
            priors.from_state(tree["prior"]),
            tree["correlations"],
            tree["word_counts"],
            Lexicon.from_state(tree["lexicon"], tokenizer),
            simd.pad_matrix(tree["counts"]),  # Restore the cache-line alignment.
            tree["mass"],
            tuple(map(Story.from_dict, tree["stories"])),
            tuple(map(StoryEvent.from_dict, tree["story_events"])),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the snapshot to the file `path`, atomically and without pickling."""
        storage.write_tree(path, "snapshot", self.get_state())

    @classmethod
    def load(
        cls, state_dir: str | os.PathLike[str], tokenizer: Tokenizer | None = None
    ) -> Snapshot:
        """Read a saved snapshot. Raises `NidStreamError` if there is none, or it is damaged.

        Parameters
        ----------
        state_dir
            A state directory, whose latest snapshot is read, or a file that `save` wrote.
        tokenizer
            The same function as in learning, if the model had its own tokenizer.
        """
        path = Path(state_dir)
        if not path.is_file():
            latest_json = read_if_present(path / LATEST_FILE)
            if latest_json is None:
                raise NidStreamError(f"{path} has no snapshot: `nid-stream run` publishes them")
            try:
                path = get_snapshot_path(path, json.loads(latest_json)["version"], ".npz")
            except (KeyError, TypeError, ValueError) as error:
                raise DamagedFileError(f"{path / LATEST_FILE} is damaged: {error}") from error
        tree = migrations.read_tree(path, "snapshot", validate_snapshot)
        with storage.translate_load_errors(path, "snapshot"):
            return cls.from_state(tree, tokenizer)


def _make_read_only_view(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
