"""Run and time one gensim operation, in the Python 3.13 environment that `make bench` creates.

Standard input has the pickled (function name, arguments), and standard output gets the pickled
result. Start-up, imports and transfer are outside the measured times.
"""

import contextlib
import pickle
import sys
import time
from typing import Any

from gensim import models

type Document = list[tuple[int, int]]


def train_model(
    class_name: str, options: dict[str, Any], documents: list[Document]
) -> tuple[float, Any, bytes]:
    """Return the seconds of one pass, the topic-word matrix and the pickled model."""
    model = getattr(models, class_name)(**options)
    started = time.perf_counter()
    model.update(documents)
    seconds = time.perf_counter() - started
    return seconds, model.get_topics(), pickle.dumps(model)


def infer_batches(
    pickled_model: bytes, batches: list[list[Document]], max_seconds: float
) -> list[tuple[float, Any]]:
    """Return each batch's seconds and topic weights, until the seconds exceed `max_seconds`."""
    model = pickle.loads(pickled_model)
    model.inference(batches[0][:2])  # warm-up, as for the in-process systems
    results, total_seconds = [], 0.0
    for batch in batches:
        started = time.perf_counter()
        weights, _ = model.inference(batch)
        seconds = time.perf_counter() - started
        results.append((seconds, weights))
        total_seconds += seconds
        if total_seconds > max_seconds:
            break
    return results


if __name__ == "__main__":
    function_name, arguments = pickle.load(sys.stdin.buffer)
    with contextlib.redirect_stdout(sys.stderr):
        result = globals()[function_name](*arguments)
    pickle.dump(result, sys.stdout.buffer)
