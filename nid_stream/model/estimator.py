"""`TopicModel`, the public River estimator."""

import datetime
import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from river import base

from nid_stream.config.model import ModelSettings
from nid_stream.config.reading import FieldOptions
from nid_stream.errors import NidStreamError
from nid_stream.model.pipeline import ModelPipeline
from nid_stream.model.validation import validate_checkpoint, validate_model
from nid_stream.persistence import checkpoints, migrations, storage
from nid_stream.priors import Prior
from nid_stream.records import inputs
from nid_stream.records.fields import objects
from nid_stream.records.record import Record, RecordBatch
from nid_stream.snapshot.result import Shares, Snapshot
from nid_stream.text.tokens.tokenizing import Tokenizer
from nid_stream.utils.log_deduplicator import LogDeduplicator


class _SettingAttribute:
    """Exposes a field of the model's settings. Assigning to it calls `configure`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: TopicModel | None, owner: type | None = None) -> Any:
        return self if model is None else getattr(model._pipeline.settings, self._name)

    def __set__(self, model: TopicModel, value: Any) -> None:
        model.configure(**{self._name: value})


class TopicModel(base.Transformer):
    """Learns the topics and stories of a stream in one pass, and keeps them current.

    Use a model from one thread at a time. Its snapshots are immutable, and safe to share.

    Parameters
    ----------
    n_topics
        The maximum number of topics to publish, up to 300, or "auto".
    half_life
        The age at which a document has half its weight: a number of documents, a duration of
        event time such as "7d", or None to forget nothing.
    prior
        "auto", the name of a family to fit within, or a prior from `nid_stream.priors`.
    refine, damping
        Whether to refine by EM, and to damp repeated words. With both off, this is the paper's
        estimator, which uses only the moments of raw counts.
    seed
        The same documents, settings, refreshes and thread count give the same topics.
    stop_words
        Words to ignore in raw text, in addition to the built-in ones.
    tokenizer
        A function from a text to its words, which replaces the built-in tokenizer.
    deduplicate
        Whether duplicate and near-duplicate texts are learned once.
    max_words
        The maximum vocabulary size.
    refresh_every
        The maximum number of documents between refreshes. By default it is 300 at first, and
        grows with the number of documents that the model remembers.
    stories
        Whether texts are clustered into stories, and breaking ones announced.
    subjects
        Named topics with their seed words, such as `{"Energy": ["oil", "gas"]}`.

    Examples
    --------
    >>> model = TopicModel(n_topics=2)
    >>> for _ in range(20):
    ...     model.learn_one({"bank": 2, "rates": 1, "loan": 1})
    ...     model.learn_one({"goal": 2, "match": 1, "coach": 1})
    >>> sorted(topic.words[0].word for topic in model.refresh().topics)
    ['bank', 'goal']
    >>> max(model.transform_one("The bank raised its rates").values()) > 0.8
    True
    """

    n_topics = _SettingAttribute()
    half_life = _SettingAttribute()
    prior = _SettingAttribute()
    refine = _SettingAttribute()
    damping = _SettingAttribute()
    seed = _SettingAttribute()
    stop_words = _SettingAttribute()
    deduplicate = _SettingAttribute()
    max_words = _SettingAttribute()
    refresh_every = _SettingAttribute()
    stories = _SettingAttribute()
    subjects = _SettingAttribute()

    def __init__(
        self,
        n_topics: int | str = ModelSettings.n_topics,
        half_life: float | str | datetime.timedelta | None = ModelSettings.half_life,
        prior: str | Prior = ModelSettings.prior,
        refine: bool = ModelSettings.refine,
        damping: bool = ModelSettings.damping,
        seed: int = ModelSettings.seed,
        stop_words: Iterable[str] = (),
        tokenizer: Tokenizer | None = None,
        deduplicate: bool = ModelSettings.deduplicate,
        max_words: int = ModelSettings.max_words,
        refresh_every: int | None = ModelSettings.refresh_every,
        stories: bool = ModelSettings.stories,
        subjects: Mapping[str, Iterable[str]] | None = None,
    ) -> None:
        settings = ModelSettings.from_raw_values(
            n_topics=n_topics,
            half_life=half_life,
            prior=prior,
            refine=refine,
            damping=damping,
            seed=seed,
            stop_words=stop_words,
            deduplicate=deduplicate,
            max_words=max_words,
            refresh_every=refresh_every,
            stories=stories,
            subjects=subjects,
        )
        self._attach_pipeline(ModelPipeline(settings, tokenizer), tokenizer)

    def _attach_pipeline(self, pipeline: ModelPipeline, tokenizer: Tokenizer | None) -> None:
        if not (tokenizer is None or callable(tokenizer)):
            raise NidStreamError(f"tokenizer must be a function, not {tokenizer!r}")
        pipeline.is_describing_changes = False  # Only an archive needs more than the snapshots.
        self._pipeline = pipeline
        self._tokenizer = tokenizer
        self._log_deduplicator = LogDeduplicator()

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"n_topics": 3, "refresh_every": 20}

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a new model with the same parameters, as in River."""
        clone = super().clone(new_params, include_attributes)
        if include_attributes and new_params:  # The copied pipeline has this model's settings.
            clone.configure(**new_params)
        return clone

    @property
    def tokenizer(self) -> Tokenizer | None:
        """The user's tokenizer, or None for the built-in one."""
        return self._tokenizer

    @property
    def snapshot(self) -> Snapshot | None:
        """The latest snapshot, or None before the first refresh."""
        return self._pipeline.snapshot

    @property
    def documents(self) -> dict[str, int]:
        """The counts "read", "learned", "duplicate", "empty" and "rejected". The first is the sum.

        Examples
        --------
        >>> model = TopicModel()
        >>> model.learn_many(["The bank raised its rates", ""])
        >>> model.documents
        {'read': 2, 'learned': 1, 'duplicate': 0, 'empty': 1, 'rejected': 0}
        """
        return self._pipeline.documents

    def learn_one(
        self,
        x: str | Mapping[Any, float],
        t: Any = None,
        *,
        id: Any = None,
        title: str | None = None,
        link: str | None = None,
        outlet: str | None = None,
    ) -> None:
        """Learn one document.

        Parameters
        ----------
        x
            Raw text, or `{word: count}`, which is neither tokenised nor filtered.
        t
            A `datetime`, a date, a date string or seconds since the epoch. UTC if it has no zone.
        id, title, link, outlet
            As in `Record`.
        """
        batch = RecordBatch((x,), (title,), (t,), (id,), (link,), (outlet,))
        self._learn_batch(inputs.validate_batch(batch))

    def learn_many(self, X: Any, t: Any = None) -> None:
        """Learn a batch of documents. If any of them is invalid, none is learned.

        Parameters
        ----------
        X
            A sequence of texts or mappings, a data frame with one article in each row, or a data
            frame of counts with one word in each column.
        t
            One time for all the documents, or a sequence with one for each.
        """
        if not inputs.is_frame(X):
            texts = list(inputs.validate_sequence(X))
            missing = [None] * len(texts)
            batch = inputs.validate_batch(
                RecordBatch(texts, missing, missing, missing, missing, missing)
            )
            batch.times = inputs.coerce_times(t, len(batch)).tolist()
            self._learn_batch(batch)
        elif objects.is_article_frame(X):
            batch = self._read_batch(X)
            if t is not None:
                batch.times = inputs.coerce_times(t, len(batch)).tolist()
            self._learn_batch(batch)
        else:
            self._learn_matrix(inputs.validate_frame(X), t)

    def learn_counts(self, X: Any, words: Iterable[Any], t: Any = None) -> None:
        """Learn a matrix of word counts.

        Parameters
        ----------
        X
            A SciPy sparse matrix or an array, of shape (documents, len(words)).
        words
            The column names in order, or `{word: column}`.
        t
            One time for all the documents, or a sequence with one for each.

        Examples
        --------
        >>> model = TopicModel()
        >>> model.learn_counts([[2, 1, 0], [0, 1, 3]], ["bank", "rates", "goal"])
        >>> model.documents["learned"]
        2
        """
        self._learn_matrix(inputs.validate_matrix(X, words), t)

    def learn_records(self, records: Iterable[Record | Mapping[str, Any]]) -> list[Snapshot]:
        """Learn `Record`s or dicts of fields. Return the snapshots of the refreshes among them.

        Examples
        --------
        >>> model = TopicModel(refresh_every=2)
        >>> model.learn_records([{"title": "Rates rise"}, Record("A late goal"), Record("Rain")])
        [<Snapshot 1: 0 topics, 2 documents>]
        """
        return self._learn_batch(self._read_batch(records))

    def _read_batch(self, items: Iterable[Any]) -> inputs.ValidatedBatch:
        options = FieldOptions(strict_dates=isinstance(self.half_life, str))
        records = objects.convert_to_records(items, options, self._log_deduplicator)
        return inputs.validate_batch(RecordBatch.from_records(records))

    def _learn_batch(self, batch: inputs.ValidatedBatch) -> list[Snapshot]:
        updates = self._pipeline.learn_batch(batch)
        snapshots = [update.snapshot for update in updates if update.snapshot]
        if self._tokenizer:  # If it raises, it should do so in the call that passed the text.
            self._pipeline.encode_pending()
        return snapshots

    def _learn_matrix(self, matrix: inputs.CountMatrix, t: Any) -> None:
        for _ in self._pipeline.learn_matrix(matrix, inputs.coerce_times(t, len(matrix.documents))):
            pass

    def refresh(self) -> Snapshot:
        """Update the topics with every document learned so far, and return the snapshot."""
        self._pipeline.refresh()
        self._pipeline.warn_about_unseen_subjects()
        assert self.snapshot
        return self.snapshot

    def refresh_stories(self) -> Snapshot:
        """Return a snapshot with the current stories and counts, and the topics unchanged."""
        if not self.snapshot:
            return self.refresh()
        self._pipeline.refresh_stories()
        return self.snapshot

    def transform_one(self, x: Any) -> Shares:
        """Return `{topic id: share}` for a text or `{word: count}`. The shares sum to 1.

        The result is empty if there are no topics yet, or if no word of `x` is known.
        """
        return (self.snapshot or _get_empty_snapshot()).transform_one(x)

    def transform_many(self, X: Any) -> Any:
        """Return a list with the result of `transform_one` for each document of `X`.

        For a data frame or a series, return a data frame of shape (documents, topics).
        """
        return (self.snapshot or _get_empty_snapshot()).transform_many(X)

    def configure(self, **changes: Any) -> None:
        """Change parameters from the next refresh on.

        Raises `NidStreamError`, and changes nothing, if a value is invalid or if it changes
        `prior`, `refine`, `damping`, `seed` or `max_words`.

        Examples
        --------
        >>> model = TopicModel()
        >>> model.configure(n_topics=40, half_life="48h")
        >>> model.n_topics, model.half_life
        (40, '2d')
        """
        self._pipeline.assign_stories()
        self._pipeline.configure(changes)

    def name_topic(self, topic_id: int, name: str | None) -> None:
        """Make `name` the topic's label, and pin the topic. None removes the name."""
        self._pipeline.name_topic(topic_id, name)

    def hide_topic(self, topic_id: int, hidden: bool = True) -> None:
        """Set the topic's `hidden` flag. A hidden topic is still learned and inferred."""
        self._pipeline.hide_topic(topic_id, hidden)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model to one file, atomically, without pickling and without a refresh."""
        self._pipeline.assign_stories()
        storage.write_tree(path, "model", self._pipeline.get_state())

    @classmethod
    def load(cls, path: str | os.PathLike[str], tokenizer: Tokenizer | None = None) -> Self:
        """Return a model that continues exactly where the saved one stopped.

        Parameters
        ----------
        path
            A file that `save` wrote, or a state directory, whose last checkpoint is only read.
        tokenizer
            The same function as before, if the model had its own tokenizer.
        """
        if not Path(path).is_dir():
            tree = migrations.read_tree(path, "model", validate_model)
        elif checkpoint := checkpoints.read_checkpoint(
            Path(path), validate_checkpoint, is_writer=False
        ):
            tree = checkpoint["state"]["model"]
        else:
            raise NidStreamError(f"{path} has no checkpoint: `nid-stream run` writes them")
        model = cls.__new__(cls)
        with storage.translate_load_errors(path, "model"):
            model._attach_pipeline(ModelPipeline.from_state(tree, tokenizer), tokenizer)
        return model


@functools.cache
def _get_empty_snapshot() -> Snapshot:
    """Return a snapshot without topics, which answers queries before the first refresh."""
    return TopicModel().refresh()
