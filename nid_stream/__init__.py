"""Keep the topics of a live news feed current, in one pass and without retraining."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nid_stream import priors
    from nid_stream.archive.reader import Archive
    from nid_stream.daemon.learn import learn
    from nid_stream.errors import NidStreamError
    from nid_stream.model.estimator import TopicModel
    from nid_stream.records.record import Record
    from nid_stream.snapshot.result import Snapshot
    from nid_stream.text import STOP_WORDS

__all__ = [
    "STOP_WORDS",
    "Archive",
    "NidStreamError",
    "Record",
    "Snapshot",
    "TopicModel",
    "learn",
    "priors",
]

_EXPORT_MODULES = {
    "STOP_WORDS": "text",
    "Archive": "archive.reader",
    "NidStreamError": "errors",
    "Record": "records.record",
    "Snapshot": "snapshot.result",
    "TopicModel": "model.estimator",
    "learn": "daemon.learn",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that light commands start without NumPy or Numba.
    if name == "priors":
        return importlib.import_module("nid_stream.priors")
    if name in _EXPORT_MODULES:
        return getattr(importlib.import_module(f"nid_stream.{_EXPORT_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
