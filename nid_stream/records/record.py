"""A record, a batch of records in columns, and the possible outcomes of a record."""

import dataclasses
import itertools
import operator
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

OUTCOMES = ("learned", "duplicate", "empty")
"""The outcome of each record that could be read. Arrays of outcomes hold indices into this."""
LEARNED, DUPLICATE, EMPTY = range(len(OUTCOMES))
NO_STORY = -1
"""In an array of story ids, a record that belongs to no story."""


class Record(NamedTuple):
    """One document, as `TopicModel.learn_records` takes it and as sources yield it.

    Attributes
    ----------
    text
        Raw text, or `{word: count}` for words that are already counted.
    title
        The headline. It is learned along with raw text, but not with counted words.
    time
        The event time, in seconds since the epoch.
    id, link, outlet
        The source's own id, the article's URL and the publisher's name. None of them is learned.

    Examples
    --------
    >>> Record("The bank raised its rates.", title="Rates rise").outlet is None
    True
    """

    text: str | Mapping[str, float]
    title: str | None = None
    time: float | None = None
    id: str | None = None
    link: str | None = None
    outlet: str | None = None


class RejectedRecord(NamedTuple):
    """A record that could not be read: its location, the reason, and the start of its content."""

    location: str
    reason: str
    raw: str = ""


def estimate_bytes(items: Iterable[Iterable[object]]) -> int:
    """Return the approximate memory usage of the values in `items`, which are rows or columns."""
    return sum(map(sys.getsizeof, filter(None, itertools.chain.from_iterable(items))))


@dataclasses.dataclass(slots=True)
class RecordBatch[Text = str | Mapping[str, float]]:
    """Consecutive records, with one column for each field of `Record`. Columns are never edited.

    Examples
    --------
    >>> batch = RecordBatch.from_records([Record("One", "First"), Record("Two"), Record("")])
    >>> len(batch), batch[:2].titles, batch.select([False, True, False]).texts
    (3, ['First', None], ['Two'])
    """

    texts: Sequence[Text]
    titles: Sequence[str | None]
    times: Sequence[float | None]
    ids: Sequence[str | None]
    links: Sequence[str | None]
    outlets: Sequence[str | None]

    @classmethod
    def from_records(cls, records: Sequence[Record]) -> RecordBatch:
        """Transpose `records`."""
        # `zip(*records)` would allocate an iterator per record, and trigger garbage collections.
        getters = map(operator.itemgetter, range(len(Record._fields)))
        return RecordBatch(*(list(map(getter, records)) for getter in getters))

    @classmethod
    def concatenate(cls, batches: Iterable[RecordBatch[Text]]) -> RecordBatch[Text]:
        """Return the records of all `batches`, in order."""
        columns: list[list[Any]] = [[] for _ in Record._fields]
        for batch in batches:
            for column, chunk in zip(columns, batch.columns, strict=True):
                column += chunk
        return cls(*columns)

    @property
    def columns(self) -> tuple[Sequence[Any], ...]:
        """The columns, in the order of the fields of `Record`."""
        return self.texts, self.titles, self.times, self.ids, self.links, self.outlets

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: slice) -> RecordBatch[Text]:
        return RecordBatch(*(column[rows] for column in self.columns))

    def select(self, mask: Sequence[bool]) -> RecordBatch[Text]:
        """Return the records for which `mask` is true."""
        if all(mask):
            return self
        return RecordBatch(*(list(itertools.compress(column, mask)) for column in self.columns))

    def to_records(self) -> list[Record]:
        """Return one `Record` for each row."""
        return list(map(Record, *self.columns, strict=True))
