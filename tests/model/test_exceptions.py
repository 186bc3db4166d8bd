"""After any exception the model is consistent, and what `save` writes can be loaded."""

import copy
import datetime
import math
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nid_stream import NidStreamError, Record, TopicModel, priors
from nid_stream.compute.threads import limit_to_one_thread
from tests.model.test_interrupts import BLOCK_SIZE, TEXTS, TIMES, create_started_model

NEXT_ROWS = slice(BLOCK_SIZE, 2 * BLOCK_SIZE - 1)  # One more row would trigger a refresh.


class InjectedError(Exception):
    """Stands for an unexpected exception, such as `MemoryError`."""


def refresh_and_summarize(model):
    snapshot = model.refresh()
    return snapshot.to_dict(), snapshot.words, snapshot.topic_word.tobytes()


def save_and_load(model, tmp_path):
    model.save(tmp_path / "model")
    return TopicModel.load(tmp_path / "model", model.tokenizer)


def assert_usable(model, tmp_path):
    """Assert that `model` and its saved copy both learn more, with the same result."""
    results = []
    for candidate in (save_and_load(model, tmp_path), model):
        candidate.learn_many(TEXTS[-20:], TIMES[-20:])
        results.append(refresh_and_summarize(candidate))
    assert results[0] == results[1]
    save_and_load(model, tmp_path)


def call_with_injected_error(function, should_raise):
    """Call `function`, raising `InjectedError` on entry to the first function that is selected."""

    def trace_call(frame, *_):
        code = frame.f_code
        if "/nid_stream/" in code.co_filename and should_raise(code):
            raise InjectedError(code.co_qualname)

    def run_traced():
        with limit_to_one_thread():
            sys.settrace(trace_call)
            try:
                function()
            finally:
                sys.settrace(None)

    # Off the main thread, the model runs every step on the calling thread, which is traced.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run_traced).result(timeout=80)


def sample_injection_points(model, method, count):
    """Return `count` functions of the model's stages that `method` calls, and `count` others."""
    codes = {}
    call_with_injected_error(lambda: method(copy.copy(model)), lambda code: codes.setdefault(code))
    functions = [code for code in codes if not code.co_name.startswith("<")]
    stage_functions = [code for code in functions if "/model/" in code.co_filename]
    other_functions = [code for code in functions if code not in stage_functions]
    generator = random.Random(0)
    return [
        code
        for group in (stage_functions, other_functions)
        for code in generator.sample(group, min(count, len(group)))
    ]


@pytest.fixture(scope="module")
def pending_model():
    model = create_started_model(subjects={"Rain": ["rainaa"]})
    model.learn_many(TEXTS[NEXT_ROWS], TIMES[NEXT_ROWS])
    return model


@pytest.mark.parametrize("method", [TopicModel.refresh, TopicModel.refresh_stories])
def test_a_refresh_that_raises_at_any_point_is_rolled_back(pending_model, method, tmp_path):
    initial_model = save_and_load(pending_model_copy := copy.deepcopy(pending_model), tmp_path)
    word_count = len(pending_model_copy._pipeline._text.encoder)
    method(pending_model_copy)
    expected = refresh_and_summarize(pending_model_copy)
    assert expected[0]["stories"]
    assert len(expected[1]) < word_count, "the refresh must trim the vocabulary"
    for code in sample_injection_points(copy.deepcopy(initial_model), method, 8):
        model = copy.deepcopy(initial_model)
        with pytest.raises(InjectedError):
            call_with_injected_error(lambda: method(model), lambda called: called is code)  # noqa: B023
        for candidate in (save_and_load(model, tmp_path), model):
            method(candidate)
            assert refresh_and_summarize(candidate) == expected, code.co_qualname


def test_a_failure_in_encoding_or_story_assignment_leaves_a_usable_model(pending_model, tmp_path):
    def assign_stories(model):
        model._pipeline.assign_stories()

    for code in sample_injection_points(copy.deepcopy(pending_model), assign_stories, 6):
        model = copy.deepcopy(pending_model)
        with pytest.raises(InjectedError):
            call_with_injected_error(lambda: assign_stories(model), lambda called: called is code)  # noqa: B023
        assert model.documents["read"] == NEXT_ROWS.stop, code.co_qualname
        assert_usable(model, tmp_path)


def raise_error(error):
    raise error


@pytest.mark.parametrize(
    ("tokenize_badly", "error_type"),
    [
        (lambda: raise_error(InjectedError), InjectedError),
        (lambda: raise_error(StopIteration), (StopIteration, RuntimeError)),
        (lambda: (word or raise_error(InjectedError) for word in ["a", ""]), InjectedError),
        (lambda: None, NidStreamError),
        (lambda: "text", NidStreamError),
        (lambda: ["word", b"bytes"], NidStreamError),
    ],
)
def test_a_failing_tokenizer_changes_nothing(tokenize_badly, error_type, tmp_path):
    model = create_started_model(
        tokenizer=lambda text: tokenize_badly() if text == "bad" else text.split()
    )
    expected = refresh_and_summarize(model)
    for method in (model.learn_many, model.transform_many):
        with pytest.raises(error_type):
            method(["a new text", "bad"])
    assert refresh_and_summarize(model) == expected
    assert_usable(model, tmp_path)


UNUSUAL_VALUES = [
    *(None, True, -1, 0, 1e-9, 2**70, 10**400, -9e10, 9e10, math.nan, math.inf, 1j, object()),
    *("", " ", "\0", "a\nb", "\ud800", "x" * 5000, "0.0000001s", "1e30d", b"bytes", np.str_("a")),
    *([], [None], [[1]], ["\ud800"], {"$array": "0.npy"}, {"\ud800": 1, "\n": 2}, {1: 1}),
    *({"$list": ["\ud800"]}, np.zeros((2, 2)), datetime.datetime.min, datetime.timedelta(0)),
]
CALLS = {
    "x": lambda model, value: model.learn_one(value),
    "t": lambda model, value: model.learn_many(TEXTS[:12], value),
    "id": lambda model, value: model.learn_one(TEXTS[-1], id=value, link=value),
    "title": lambda model, value: model.learn_one(TEXTS[-2], title=value, outlet=value),
    "X": lambda model, value: model.learn_many(["a valid text", value]),
    "counts": lambda model, value: model.learn_counts([[1, 2], [3, value]], ["a", "b"]),
    "words": lambda model, value: model.learn_counts([[1, 2]], ["a", value]),
    "records": lambda model, value: model.learn_records([Record("a valid text"), value]),
    "fields": lambda model, value: model.learn_records([Record("a text", value, value, value)]),
    "transform_one": lambda model, value: model.transform_one(value),
    "transform_many": lambda model, value: model.transform_many(value),
    "topic_id": lambda model, value: model.name_topic(value, "Name"),
    "name": lambda model, value: model.name_topic(model.snapshot.topic_ids[0], value),
    "hidden": lambda model, value: model.hide_topic(model.snapshot.topic_ids[0], value),
    **{
        name: lambda model, value, name=name: model.configure(deduplicate=False, **{name: value})
        for name in ("n_topics", "half_life", "stop_words", "subjects", "stories", "prior", "seed")
    },
}


@pytest.mark.parametrize("argument", CALLS)
def test_an_unusual_argument_is_accepted_or_changes_nothing(argument, tmp_path):
    model = create_started_model()

    def get_visible_state():
        return model.documents, model.snapshot.to_dict(), model._pipeline.settings

    for value in UNUSUAL_VALUES:
        previous_state = get_visible_state()
        try:
            CALLS[argument](model, value)
        except ValueError, TypeError, OverflowError:
            assert get_visible_state() == previous_state, repr(value)
        else:
            if get_visible_state() != previous_state:
                model = save_and_load(model, tmp_path)
                model.refresh()
    assert_usable(model, tmp_path)


def test_a_tokenizer_may_return_any_strings(tmp_path):
    words = [value for value in UNUSUAL_VALUES if isinstance(value, str)]
    assert_usable(create_started_model(tokenizer=lambda text: [*text.split(), *words]), tmp_path)


def test_a_custom_prior_cannot_raise_once_the_model_exists(tmp_path):
    class FailingPrior(priors.Dirichlet):
        def alphas(self, mean):
            raise InjectedError

    with pytest.raises(NidStreamError, match="not FailingPrior"):
        TopicModel(prior=FailingPrior(1))
    is_constructed = False
    prior = priors.LaplaceExponent(
        lambda u: raise_error(InjectedError) if is_constructed else math.log1p(u), 1
    )
    is_constructed = True
    assert_usable(create_started_model(prior=prior), tmp_path)


def test_assigning_to_a_setting_takes_effect_or_is_refused(pending_model, tmp_path):
    model = copy.deepcopy(pending_model)
    assert model.refresh().stories
    model.stories = False
    with pytest.raises(NidStreamError, match="seed"):
        model.seed = 1
    for candidate in (save_and_load(model, tmp_path), model):
        assert (candidate.stories, candidate.seed, candidate.refresh().stories) == (False, 0, ())


def test_learning_takes_no_listener_and_no_repeats():
    model = TopicModel()
    with pytest.raises(TypeError, match="repeats"):
        model.learn_records([Record("One text"), Record("Another text")], repeats=[False])
    assert not hasattr(model, "listener")
    assert model.documents["read"] == 0
