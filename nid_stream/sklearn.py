"""A scikit-learn transformer over `TopicModel`, for matrices of word counts."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from nid_stream.config.model import DEFAULT_TOPIC_COUNT, ModelSettings
from nid_stream.evaluation.sweep import aligned
from nid_stream.model.estimator import TopicModel
from nid_stream.records import inputs

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data
except ImportError as error:
    raise ImportError(
        "this adapter needs scikit-learn: pip install 'nid-stream[sklearn]'"
    ) from error

NO_TOPIC = -1


class LatentNID(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Transform word counts (n_documents, n_words) into topic shares (n_documents, n_topics).

    A topic keeps its column until it ends. An unused column is zero, and is assigned to the next
    new topic.

    Parameters
    ----------
    n_topics
        The number of output columns. Unlike in `TopicModel`, it cannot be "auto".
    half_life, prior, refine, damping
        As in `TopicModel`.
    random_state
        An integer seed, a `RandomState` or None.

    Attributes
    ----------
    components_
        Shape (n_topics, n_words). A topic's row sums to 1.
    topic_ids_
        Shape (n_topics,). The id of the topic in each column, or -1.
    model_
        The `TopicModel`. Its words are the feature names, or else X's column indices.

    Examples
    --------
    >>> from nid_stream.priors import Dirichlet, draw_corpus
    >>> counts = draw_corpus(Dirichlet(0.5), 500, n_topics=3).counts
    >>> LatentNID(n_topics=3).fit(counts).transform(counts).shape
    (500, 3)
    """

    def __init__(
        self,
        n_topics: int = DEFAULT_TOPIC_COUNT,
        *,
        half_life: Any = ModelSettings.half_life,
        prior: Any = ModelSettings.prior,
        refine: bool = ModelSettings.refine,
        damping: bool = ModelSettings.damping,
        random_state: Any = ModelSettings.seed,
    ) -> None:
        self.n_topics = n_topics
        self.half_life = half_life
        self.prior = prior
        self.refine = refine
        self.damping = damping
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, t: Any = None, feature_names: Any = None) -> Self:
        """Reset the model and learn `X` in one pass. The arguments are those of `partial_fit`."""
        if hasattr(self, "model_"):
            del self.model_
        return self.partial_fit(X, t=t, feature_names=feature_names)

    def partial_fit(self, X: Any, y: Any = None, t: Any = None, feature_names: Any = None) -> Self:
        """Learn more documents, and refresh the topics.

        Parameters
        ----------
        X
            Non-negative counts of shape (n_documents, n_words), dense or sparse.
        y
            Ignored.
        t
            The documents' times, as in `TopicModel.learn_counts`.
        feature_names
            The word of each column. It cannot change after the first call.
        """
        counts = self._validate_counts(X, reset=not hasattr(self, "model_"))
        if not hasattr(self, "model_"):
            if feature_names is None:
                feature_names = getattr(self, "feature_names_in_", range(counts.shape[1]))
            self._initialize_model(self._validate_feature_names(feature_names))
        elif self._resolve_words(feature_names) != self._words:
            raise ValueError("feature_names differ from those of the first fit")
        self.model_.learn_counts(counts, self._words, t=t)
        self._snapshot = snapshot = self.model_.refresh()

        current_ids = np.array(snapshot.topic_ids, np.int64)
        column_ids = np.where(np.isin(self.topic_ids_, current_ids), self.topic_ids_, NO_TOPIC)
        new_ids = current_ids[~np.isin(current_ids, column_ids)]
        column_ids[np.flatnonzero(column_ids == NO_TOPIC)[: len(new_ids)]] = new_ids
        self.topic_ids_: np.ndarray = column_ids
        self._topic_columns = np.nonzero(current_ids[:, None] == column_ids)[1]
        self.components_ = np.zeros((len(column_ids), len(self._words)))
        self.components_[self._topic_columns] = aligned(snapshot, self._words)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return shares (n_documents, n_topics). A row without learned words is zero."""
        check_is_fitted(self, "components_")
        counts = self._validate_counts(X, reset=False)
        shares = np.zeros((counts.shape[0], len(self.topic_ids_)), counts.dtype)
        shares[:, self._topic_columns] = self._snapshot.transform_counts(counts, self._words)
        return shares

    def topic_labels(self, feature_names: Any = None, n_words: int = 3) -> list[str]:
        """Return the `n_words` most probable words of each column's topic, or "" if unused.

        In a pipeline, pass the vectorizer's `get_feature_names_out()` as `feature_names`.
        """
        check_is_fitted(self, "components_")
        words = self._resolve_words(feature_names)
        top_columns = np.argsort(-self.components_, axis=1, kind="stable")[:, :n_words]
        return [
            "" if topic_id == NO_TOPIC else ", ".join(words[column] for column in columns)
            for topic_id, columns in zip(self.topic_ids_, top_columns, strict=True)
        ]

    def _resolve_words(self, feature_names: Any) -> list[str]:
        """Return the validated `feature_names`, or the fitted words if it is None."""
        return self._words if feature_names is None else self._validate_feature_names(feature_names)

    def _validate_feature_names(self, feature_names: Any) -> list[str]:
        words = list(map(inputs.format_word, inputs.order_column_names(feature_names)))
        if not len(words) == len(set(words)) == self.n_features_in_:
            raise ValueError(f"feature_names must be {self.n_features_in_:,} different names")
        return words

    def _initialize_model(self, words: list[str]) -> None:
        options = self.get_params()
        seed = options.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        if self.n_topics == "auto":
            raise ValueError("n_topics must be a number here, since it fixes the output's columns")
        self.model_: TopicModel = TopicModel(**options, seed=seed, max_words=max(len(words), 2))
        self._words = words
        self.topic_ids_ = np.full(int(self.model_.n_topics), NO_TOPIC)

    def _validate_counts(self, X: Any, *, reset: bool) -> sparse.csr_array:
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32])
        check_non_negative(X, type(self).__name__)
        return sparse.csr_array(X)

    @property
    def _n_features_out(self) -> int:
        return len(self.topic_ids_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
