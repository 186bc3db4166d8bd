"""Evaluate topics on held-out documents, over several topic counts and priors."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nid_stream.evaluation.holdout import Holdout, hold_out
    from nid_stream.evaluation.sweep import Evaluation, Trial, aligned, evaluate
    from nid_stream.topics.scores import Scorer, Scores

__all__ = ["Evaluation", "Holdout", "Scorer", "Scores", "Trial", "aligned", "evaluate", "hold_out"]


def __getattr__(name: str) -> Any:
    # Import lazily, so that `--help` does not import NumPy.
    if name in __all__:
        module_name = "holdout" if name.lower().startswith("hold") else "sweep"
        return getattr(importlib.import_module(f"{__name__}.{module_name}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
