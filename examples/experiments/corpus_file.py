"""Read a corpus for an experiment."""

from nid_stream import Record
from nid_stream.evaluation import Holdout, hold_out
from nid_stream.sources import read_records


def load_holdout(source: str, max_documents: int = 30_000) -> Holdout:
    """Read `source` and split it into training and held-out documents.

    `source` is anything that `nid-stream run` reads, such as UCI's `docword.nytimes.txt.gz`.
    """
    records = (item for item in read_records([source]) if isinstance(item, Record))
    return hold_out(records, max_documents=max_documents)
