"""Validate the documents and times that callers pass, and convert counts to vocabulary slots."""

import array
import functools
import itertools
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nid_stream.compute.sparse import Documents
from nid_stream.errors import NidStreamError
from nid_stream.records.record import RecordBatch
from nid_stream.records.times import to_epoch_seconds

_MIN_COUNT, _MAX_COUNT = 1e-12, 1e15
_MAX_EPOCH_SECONDS = 1e11  # Larger values are in milliseconds or a smaller unit.


type ValidatedBatch = RecordBatch[str | tuple[list[str], np.ndarray]]
"""Each text is raw or a result of `validate_bag`, and each time is a float, NaN if missing."""


class CountMatrix(NamedTuple):
    """Documents whose slots are indices into `words`, in alphabetical order in each document."""

    documents: Documents
    words: Sequence[str]

    def map_to_slots(
        self,
        get_slots: Callable[[Sequence[str]], np.ndarray],
        cached_slots: np.ndarray | None = None,
    ) -> Documents:
        """Return the documents in vocabulary slots. `get_slots` gets words in order of first use.

        `cached_slots` has shape (len(words),), is -1 for words not yet looked up, and is updated.
        """
        slots = np.full(len(self.words), -1, np.int32) if cached_slots is None else cached_slots
        new_columns = self.documents.find_first_occurrences(slots < 0)
        slots[new_columns] = get_slots(list(map(self.words.__getitem__, new_columns.tolist())))
        return self.documents.renumber(slots)


def is_frame(X: Any) -> bool:
    """Return whether `X` is a data frame of any library."""
    return hasattr(X, "columns")


def is_series(X: Any) -> bool:
    """Return whether `X` is a data frame column of any library."""
    return hasattr(X, "to_frame") and not hasattr(X, "to_series")  # an index has both


def build_frame_like(X: Any, values: np.ndarray, columns: Sequence[int]) -> Any:
    """Return `values` as a data frame of the same library as `X`, with its index if it has one."""
    if hasattr(X, "iloc"):
        import pandas

        return pandas.DataFrame(values, index=X.index, columns=list(columns))
    import narwhals

    backend = narwhals.get_native_namespace(narwhals.from_native(X, allow_series=True))
    columns_by_name = {str(column): values[:, index] for index, column in enumerate(columns)}
    return narwhals.from_dict(columns_by_name, backend=backend).to_native()


def format_word(key: Any) -> str:
    """Return the key of a counted word as a string. River represents n-grams as tuples."""
    return " ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def validate_bag(bag: Mapping[Any, Any]) -> tuple[list[str], np.ndarray]:
    """Return a mapping's words in alphabetical order, and their counts, which are positive."""
    bag = _stringify_keys(bag)
    words = sorted(bag)
    counts = _validate_count_list([bag[word] for word in words])
    if np.count_nonzero(counts) == len(counts):
        return words, counts
    return list(itertools.compress(words, counts)), counts[counts > 0]


def encode_query(
    bag: Mapping[Any, Any], get_slots: Callable[[Sequence[str]], np.ndarray]
) -> Documents:
    """Encode the known words of `bag`, sorted by slot, which is faster than alphabetically."""
    slots, counts = get_slots(list(bag)), _validate_count_list(list(bag.values()))
    if np.count_nonzero(counts) < len(counts):
        slots[counts == 0] = -1
    order = slots.argsort()
    if len(order) and slots[order[0]] < 0:
        if (string_bag := _stringify_keys(bag)) is not bag:
            return encode_query(string_bag, get_slots)
        order = order[np.count_nonzero(slots < 0) :]
    return Documents(np.array([0, len(order)]), slots[order], counts[order])


def _stringify_keys(bag: Mapping[Any, Any]) -> Mapping[str, Any]:
    if set(map(type, bag)) <= {str}:
        return bag
    merged_counts: dict[str, float] = {}
    for key, count in zip(bag, _validate_count_list(list(bag.values())).tolist(), strict=True):
        merged_counts[format_word(key)] = merged_counts.get(format_word(key), 0.0) + count
    return merged_counts


def encode_bags(
    bags: Sequence[tuple[list[str], np.ndarray]], get_slots: Callable[[Sequence[str]], np.ndarray]
) -> Documents:
    """Encode results of `validate_bag`. `get_slots` must return a slot for every word."""
    indptr = np.cumsum([0, *(len(words) for words, _ in bags)], dtype=np.int64)
    slots = get_slots([word for words, _ in bags for word in words])
    counts = np.concatenate([counts for _, counts in bags])
    return Documents(indptr, slots, counts)


def validate_matrix(X: Any, words: Iterable[Any]) -> CountMatrix:
    """Validate a sparse or dense matrix of shape (documents, len(words)), and its column names."""
    import scipy.sparse

    names = list(order_column_names(words))
    if not set(map(type, names)) <= {str}:
        names = list(map(format_word, names))
    try:
        matrix = X.tocsr() if scipy.sparse.issparse(X) else scipy.sparse.csr_array(X, dtype=float)
    except (TypeError, ValueError) as error:
        raise NidStreamError(f"counts must be a matrix of numbers: {error!s:.80}") from None
    if matrix.ndim != 2 or matrix.shape[1] != len(names):
        raise NidStreamError(f"the matrix has shape {matrix.shape}, but {len(names)} column names")
    if matrix.nnz and not 0 <= matrix.indices.min() <= matrix.indices.max() < len(names):
        raise NidStreamError("the matrix has entries outside its columns")
    counts, columns, indptr = _validate_counts(matrix.data), matrix.indices, matrix.indptr
    sorted_names, column_mapping = _sort_names(tuple(names))
    if column_mapping is not None or not (matrix.has_canonical_format and counts.all()):
        columns = columns.copy() if column_mapping is None else column_mapping[columns]
        shape = (matrix.shape[0], len(sorted_names))
        canonical_matrix = scipy.sparse.csr_array((counts.copy(), columns, indptr.copy()), shape)
        canonical_matrix.sum_duplicates()
        canonical_matrix.eliminate_zeros()
        counts = canonical_matrix.data
        columns, indptr = canonical_matrix.indices, canonical_matrix.indptr
    arrays = (indptr, np.int64), (columns, np.int32), (counts, np.float32)
    documents = Documents(*(np.require(values, dtype, ["C", "W"]) for values, dtype in arrays))
    return CountMatrix(documents, sorted_names)


@functools.lru_cache(1)  # Callers pass the same names with every batch.
def _sort_names(names: tuple[str, ...]) -> tuple[Sequence[str], np.ndarray | None]:
    """Return the sorted distinct names, and each name's index there, or None if unchanged."""
    if all(map(operator.lt, names, names[1:], strict=False)):
        return names, None
    indices = dict(zip(sorted(set(names)), itertools.count()))
    return list(indices), np.fromiter(map(indices.get, names), np.int32, len(names))


def order_column_names(words: Any) -> Iterable[Any]:
    """Return the column names from a sequence, `{word: column}` or `{column: word}`."""
    if isinstance(words, Mapping):
        if set(words.values()) == set(range(len(words))):
            return sorted(words, key=words.__getitem__)
        if set(words) == set(range(len(words))):  # {column: word}, as in gensim
            return [words[column] for column in range(len(words))]
    elif isinstance(words, Iterable) and not isinstance(words, str | set | frozenset):
        return words
    raise NidStreamError("words must be the columns' names in order, or {word: column}")


def validate_frame(frame: Any) -> CountMatrix:
    """Validate a data frame with a column for each word, as River's `BagOfWords` returns."""
    if not hasattr(frame, "iloc"):  # narwhals rejects the duplicate names that pandas allows.
        frame = to_eager_frame(frame)
    elif len(frame.columns) and hasattr(frame, "sparse") and _has_zero_fill_value(frame):
        return validate_matrix(frame.sparse.to_coo(), frame.columns)
    return validate_matrix(frame.to_numpy(), frame.columns)


def to_eager_frame(frame: Any) -> Any:
    """Return a data frame of any library as a narwhals one."""
    if hasattr(frame, "collect") and not hasattr(frame, "shape"):
        raise NidStreamError("a lazy frame must be collected first")
    import narwhals

    return narwhals.from_native(frame, eager_only=True)


def _has_zero_fill_value(frame: Any) -> bool:
    return all(getattr(dtype, "fill_value", None) == 0 for dtype in set(frame.dtypes))


def validate_sequence(X: Any) -> Iterable[Any]:
    """Return the documents of `X`. Raises if `X` is a single document or a sparse matrix."""
    if isinstance(X, str | bytes | Mapping) or not isinstance(X, Iterable):
        raise NidStreamError(f"expected a sequence of documents, not one {type(X).__name__}")
    if hasattr(X, "tocsr"):
        raise NidStreamError("a sparse matrix needs its column names: use learn_counts(X, words)")
    return _unwrap_arrow(X)


def validate_batch(batch: RecordBatch[Any]) -> ValidatedBatch:
    """Convert a caller's values to the types that the model takes, or raise `NidStreamError`.

    Counted words are copied, so the caller may change its mappings afterwards.
    """
    return RecordBatch(
        [text if type(text) is str else _validate_text(text) for text in batch.texts],
        _coerce_texts(batch.titles),
        [math.nan if time is None else coerce_time(time) for time in batch.times],
        _coerce_texts(batch.ids),
        _coerce_texts(batch.links),
        _coerce_texts(batch.outlets),
    )


def _validate_text(value: Any) -> str | tuple[list[str], np.ndarray]:
    document = coerce_document(value)
    return document if isinstance(document, str) else validate_bag(document)


def _coerce_texts(values: Iterable[Any]) -> list[str | None]:
    return [
        value if value is None or type(value) is str else coerce_text(value) for value in values
    ]


def coerce_documents(X: Any) -> list[Any]:
    """Return a sequence of texts and mappings as a list, with missing texts as empty ones."""
    return [x if type(x) is str else coerce_document(x) for x in validate_sequence(X)]


def coerce_document(x: Any) -> str | Mapping[Any, Any]:
    """Return `x` if it is text or counted words, or "" if it is missing. Otherwise raise."""
    if isinstance(x, (str, dict, Mapping)):
        return x
    if is_missing(x):
        return ""
    raise NidStreamError(f"a document is text or {{word: count}}, not {type(x).__name__}")


def coerce_text(value: Any) -> str | None:
    """Return a title, id or link as text, or None if it is missing."""
    if isinstance(value, str):
        return value
    return None if is_missing(value) else str(value)


def coerce_time(t: Any) -> float:
    """Return seconds since the epoch, or NaN if `t` is missing. A time without a zone is UTC."""
    if type(t) is float and abs(t) < _MAX_EPOCH_SECONDS:
        return t
    if is_missing(t):
        return math.nan
    if isinstance(t, numbers.Real) and abs(float(t)) < _MAX_EPOCH_SECONDS:
        return float(t)
    if isinstance(t, np.datetime64):
        t = str(t.astype("datetime64[ms]"))
    seconds = to_epoch_seconds(t)
    return math.nan if seconds is None else seconds


def coerce_times(t: Any, count: int) -> np.ndarray:
    """Return epoch seconds of shape (count,), from one time or a sequence of `count` times."""
    if isinstance(t, np.ndarray):
        t = t[()]  # an array without dimensions is one time
    if isinstance(t, str) or not isinstance(t, Iterable):
        return np.full(count, coerce_time(t))
    times = np.array([coerce_time(value) for value in _unwrap_arrow(t)], float)
    if len(times) != count:
        raise NidStreamError(f"there are {count} documents, but {len(times)} times")
    return times


def _unwrap_arrow(values: Any) -> Iterable[Any]:
    """Convert an Arrow column, which wraps each item in a scalar, to Python objects."""
    return values.to_pylist() if hasattr(values, "to_pylist") else values


def is_missing(value: Any) -> bool:
    """Return whether `value` is None, NaN, NA, NaT or an empty string."""
    return value is None or str(value) in ("nan", "<NA>", "NaT", "")


def _validate_count_list(values: list[Any]) -> np.ndarray:
    try:
        return _validate_counts(np.frombuffer(array.array("d", values)))
    except TypeError, OverflowError:
        raise NidStreamError(
            "word counts must be numbers; a dict of an article's fields goes to learn_records"
        ) from None


def _validate_counts(values: Any) -> np.ndarray:
    """Validate counts and return them as float32, clipped so that their sums cannot overflow."""
    counts = np.asarray(values)
    if counts.ndim != 1 or counts.dtype.kind not in "biuf":
        raise NidStreamError("word counts must be numbers")
    if not len(counts):
        return counts.astype(np.float32)
    low, high = counts[counts.argmin()].item(), counts[counts.argmax()].item()
    if not 0 <= low <= high < math.inf:
        raise NidStreamError(
            f"word counts must be finite and not negative, not {high if low >= 0 else low}"
        )
    if low < _MIN_COUNT or high > _MAX_COUNT:
        counts = np.where(counts < _MIN_COUNT, 0, np.minimum(counts, _MAX_COUNT))
    return counts.astype(np.float32, copy=False)
