"""After an interrupt anywhere in a learning call, the model and its counts are consistent."""

import copy
import signal
import sys
import threading
import time

import numpy as np
import pytest

from nid_stream import TopicModel
from nid_stream.topics.learner import Learner
from nid_stream.utils.interrupts import run_uninterrupted
from tests import feeds

_RNG = np.random.default_rng(0)
TEXTS = feeds.generate_texts(["bank", "goal", "vote"], 75)
# A story, a duplicate, an empty text, and more words than the vocabulary holds.
TEXTS += [
    f"Lisbon Tagus Belem quake tsunami rescue {feeds.make_word('more', n)}" for n in range(12)
]
TEXTS += [TEXTS[0], "", *feeds.generate_texts(["rain"], 11)]
TEXTS = [TEXTS[index] for index in _RNG.permutation(len(TEXTS))]
TIMES = 1.7e9 + 60.0 * np.arange(len(TEXTS))
BLOCK_SIZE = 50


def learn_texts(model):
    read_count = model.documents["read"]
    model.learn_many(TEXTS[read_count:], TIMES[read_count:])


def learn_counts(model):
    read_count = model.documents["read"]
    model.learn_counts(
        np.eye(100)[read_count:] + np.eye(100, k=1)[read_count:], [f"w{n}" for n in range(100)]
    )


def create_started_model(**settings):
    model = TopicModel(3, half_life=200, max_words=110, refresh_every=BLOCK_SIZE, **settings)
    model.learn_many(TEXTS[:BLOCK_SIZE], TIMES[:BLOCK_SIZE])
    return model


def finish_learning(model, learn):
    """Learn the documents that the model has not counted, and return its comparable results."""
    if model._pipeline.unrefreshed_count >= BLOCK_SIZE:  # The interrupted refresh is still due.
        model.refresh()
    learn(model)
    snapshot = model.refresh()
    return snapshot.to_dict(), snapshot.words, snapshot.topic_word.tobytes()


def learn_with_interrupt(model, learn, should_raise):
    """Raise `KeyboardInterrupt` before a line of the package, on the main thread only."""

    def trace(frame, event, _):
        if "nid_stream" not in frame.f_code.co_filename:
            return None
        if event == "line" and should_raise((frame.f_code, frame.f_lineno)):
            raise KeyboardInterrupt
        return trace

    previous_trace = sys.gettrace()
    sys.settrace(trace)
    try:
        learn(model)
    finally:
        sys.settrace(previous_trace)


def interrupt_at_line(model, learn, line):
    """Return whether the main thread reached `line`, which a pool thread may have run instead."""
    reached_lines = []

    def is_target(current_line):
        if current_line == line:
            reached_lines.append(line)
        return current_line == line

    try:
        learn_with_interrupt(model, learn, is_target)
    except KeyboardInterrupt:
        return True
    assert not reached_lines, f"the interrupt at {line} was swallowed"
    return False


@pytest.mark.parametrize(
    ("learn", "settings", "stride"),
    [(learn_texts, {}, 13), (learn_counts, {}, 31), (learn_texts, {"tokenizer": str.split}, 29)],
    ids=["texts", "counts", "tokenizer"],
)
def test_learning_resumes_identically_after_an_interrupt(learn, settings, stride):
    initial_model, lines = create_started_model(**settings), {}
    expected = finish_learning(copy.deepcopy(initial_model), learn)
    learn_with_interrupt(copy.deepcopy(initial_model), learn, lines.setdefault)
    assert expected[0]["topics"]
    assert expected[0]["stories"]
    # Every line that commits a change, and a sample of those that compute.
    coordinating_modules = (
        "estimator.py",
        "pipeline.py",
        "open_block.py",
        "topic_stage.py",
        "interrupts.py",
    )
    selected_lines = [
        line
        for index, line in enumerate(lines)
        if index % stride == 0 or line[0].co_filename.endswith(coordinating_modules)
    ]
    interrupt_count = 0
    for line in selected_lines:
        model = copy.deepcopy(initial_model)
        interrupt_count += interrupt_at_line(model, learn, line)
        assert finish_learning(model, learn) == expected, line
    assert interrupt_count > len(selected_lines) / 2


def test_real_signals_at_any_time_leave_the_result_unchanged():
    initial_model = create_started_model()
    expected = finish_learning(copy.deepcopy(initial_model), learn_texts)
    start_time = time.perf_counter()
    learn_texts(copy.deepcopy(initial_model))
    versions = set()
    for delay in np.linspace(0, time.perf_counter() - start_time, 40):
        model, main_thread_id = copy.deepcopy(initial_model), threading.get_ident()
        timer = threading.Timer(delay, signal.pthread_kill, (main_thread_id, signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            learn_texts(model)
            time.sleep(10)
        versions.add(model.snapshot.version)
        assert finish_learning(model, learn_texts) == expected
    assert versions == {1, 2}


def test_ctrl_c_does_not_wait_for_em_or_a_tokenizer(monkeypatch):
    def interrupt_and_block(*_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(5)
        finished.append(True)

    finished, model = [], create_started_model()
    with pytest.raises(KeyboardInterrupt):
        TopicModel(tokenizer=interrupt_and_block).learn_one("A text")
    monkeypatch.setattr(Learner, "learn", interrupt_and_block)
    with pytest.raises(KeyboardInterrupt):
        learn_texts(model)
    assert not finished


def test_a_step_ends_before_any_number_of_interrupts_is_raised():
    done, handled = [], []

    def handle_interrupt(*_):
        handled.append(True)
        raise KeyboardInterrupt

    def send_signals():
        # Count handled signals: those sent while the main thread is descheduled merge into one.
        deadline = time.monotonic() + 60
        while len(handled) < 3:
            assert time.monotonic() < deadline, f"{len(handled)} of 3 signals were handled"
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.2)
        done.append(True)

    original_handler = signal.signal(signal.SIGINT, handle_interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_uninterrupted(send_signals)
    finally:
        signal.signal(signal.SIGINT, original_handler)
    assert done == [True]
    with pytest.raises(ZeroDivisionError):
        run_uninterrupted(divmod, 1, 0)
