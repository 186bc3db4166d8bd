"""Other topic models behind one interface, each set up as its documentation advises.

Turning counts into a system's own input format is never timed.
"""

import functools
import itertools
import math
import os
import pickle
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

CORE_COUNT = os.process_cpu_count() or 1
GENSIM_PYTHON = Path(__file__).parents[1] / ".venv-gensim" / "bin" / "python"
_GENSIM_TIMEOUT_SECONDS = 3600.0


def time_call(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """Return the wall time of `function(*arguments)` in seconds, and its result."""
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


class System:
    """A topic model under test. `fit` sets `topic_word` (topics by words) and `seconds`."""

    name: str
    model: Any
    topic_word: np.ndarray
    supports_single_query = True
    """Whether it can infer the topics of one document at a time."""

    def __init__(self, k: int, seed: int = 0) -> None:
        self.k, self.seed, self.seconds = k, seed, 0.0
        self.intermediate_results: list[tuple[float, np.ndarray]] = []
        """(seconds, topic_word) before the final result, if the system makes several passes."""

    def fit(self, counts: Any) -> Self:
        """Learn from a sparse matrix of documents by words."""
        self.n_documents, self.n_words = counts.shape
        self.set_up()
        documents = self.prepare_documents(counts)
        self.seconds, _ = time_call(self.learn, documents)
        self.topic_word = self.get_topic_word()
        return self

    def set_up(self) -> None:
        """Import the library and create an untrained model."""

    def prepare_documents(self, counts: Any) -> Any:
        """Convert `counts` to the input format of `learn` and `infer`."""
        return counts

    def learn(self, documents: Any) -> None:
        """Learn from prepared documents."""
        self.model.partial_fit(documents)

    def get_topic_word(self) -> np.ndarray:
        """Return the topic-word weights, shape (k, n_words). Rows need not sum to 1."""
        return self.model.components_

    def infer(self, documents: Any) -> Any:
        """Return a row of topic weights for each prepared document."""
        return self.model.transform(documents)

    def time_inference(self, counts: Any) -> tuple[float, np.ndarray]:
        """Return the seconds that `infer` takes on these counts, and its result."""
        seconds, weights = time_call(self.infer, self.prepare_documents(counts))
        return seconds, np.asarray(weights)

    def build_single_query(self, counts: Any) -> Callable[[], Any]:
        """Return a callable that infers the topics of `counts`, shape (1, n_words)."""
        return functools.partial(self.infer, self.prepare_documents(counts))

    def time_single_queries(self, counts: Any, max_seconds: float) -> list[float]:
        """Return the seconds of each row's inference, until their sum exceeds `max_seconds`."""
        times: list[float] = []
        for query in [self.build_single_query(row) for row in counts]:
            times.append(time_call(query)[0])
            if sum(times) > max_seconds:
                break
        return times


class SklearnLda(System):
    """Online variational LDA. `partial_fit` is one pass, without the extra scoring pass of `fit`.

    To follow a stream, `fit` its start with `total_samples` given, and `learn` the rest.
    """

    name = "scikit-learn online LDA"

    def __init__(self, k: int, seed: int = 0, total_samples: int | None = None) -> None:
        super().__init__(k, seed)
        self.total_samples = total_samples

    def set_up(self) -> None:
        from sklearn.decomposition import LatentDirichletAllocation

        self.model = LatentDirichletAllocation(
            self.k,
            learning_method="online",
            total_samples=self.total_samples or self.n_documents,
            random_state=self.seed,
        )


class SklearnNmf(System):
    """One pass of minibatch non-negative matrix factorisation, with its default settings."""

    name = "scikit-learn MiniBatchNMF"

    def set_up(self) -> None:
        from sklearn.decomposition import MiniBatchNMF

        self.model = MiniBatchNMF(self.k, random_state=self.seed)

    def learn(self, documents: Any) -> None:
        for start in range(0, documents.shape[0], self.model.batch_size):
            self.model.partial_fit(documents[start : start + self.model.batch_size])


class SklearnNmfFit(SklearnNmf):
    """`MiniBatchNMF.fit`: coarser steps, initialised from the whole matrix."""

    name = "scikit-learn MiniBatchNMF, `fit`"

    def learn(self, documents: Any) -> None:
        with warnings.catch_warnings(action="ignore"):  # ConvergenceWarning after one pass
            self.model.set_params(max_iter=1, transform_max_iter=200).fit(documents)


class GensimLda(System):
    """One pass of online variational LDA, without the perplexity estimates that it would log."""

    name = "gensim LdaModel"
    _CLASS_NAME = "LdaModel"

    def fit(self, counts: Any) -> Self:
        self.n_documents, self.n_words = counts.shape
        self.seconds, self.topic_word, self._pickled_model = _call_gensim(
            "train_model", self._CLASS_NAME, self._build_options(), to_bags_of_words(counts)
        )
        return self

    def _build_options(self) -> dict[str, Any]:
        return {
            "num_topics": self.k,
            "id2word": {word: str(word) for word in range(self.n_words)},
            "eval_every": None,
            "random_state": self.seed,
        }

    def time_inference(self, counts: Any) -> tuple[float, np.ndarray]:
        [result] = _call_gensim(
            "infer_batches", self._pickled_model, [to_bags_of_words(counts)], math.inf
        )
        return result

    def time_single_queries(self, counts: Any, max_seconds: float) -> list[float]:
        batches = [[document] for document in to_bags_of_words(counts)]
        results = _call_gensim("infer_batches", self._pickled_model, batches, max_seconds)
        return [seconds for seconds, _ in results]


class GensimMulticore(GensimLda):
    """`LdaMulticore`, with one worker process fewer than there are cores."""

    name = "gensim LdaMulticore"
    _CLASS_NAME = "LdaMulticore"

    def _build_options(self) -> dict[str, Any]:
        return super()._build_options() | {"workers": max(1, CORE_COUNT - 1)}


def _call_gensim(function_name: str, *arguments: Any) -> Any:
    """Call a function of gensim_peer.py in a subprocess: gensim does not build on Python 3.14."""
    if not GENSIM_PYTHON.exists():
        raise FileNotFoundError(f"{GENSIM_PYTHON} does not exist: `make bench` creates it")
    # Without -I, this directory's http.py would shadow the standard library's package.
    command = [GENSIM_PYTHON, "-I", Path(__file__).with_name("gensim_peer.py")]
    request = pickle.dumps((function_name, arguments))
    return pickle.loads(
        subprocess.check_output(command, input=request, timeout=_GENSIM_TIMEOUT_SECONDS)
    )


class VowpalWabbit(System):
    """One pass of online LDA in minibatches of about 256. It parses a file on a second thread.

    Its Python binding takes no single LDA documents, so inference reads a file too.
    """

    name = "Vowpal Wabbit"
    supports_single_query = False
    _RHO = 0.1  # its default prior on words, which the stored weights leave out

    def set_up(self) -> None:
        import vowpalwabbit

        self._workspace_class = vowpalwabbit.Workspace
        self._directory = tempfile.TemporaryDirectory()

    def _run_workspace(self, *options: object) -> Any:
        return self._workspace_class(arg_list=["--quiet", *map(str, options)])

    def prepare_documents(self, counts: Any) -> Any:
        # A feature whose name is a number is its own hash, so that no two words collide.
        lines = (
            "| " + " ".join(f"{word}:{n}" for word, n in bag) + "\n"
            for bag in to_bags_of_words(counts)
        )
        path = Path(self._directory.name, "documents")
        path.write_text("".join(lines))
        return path

    def learn(self, documents: Any) -> None:
        hash_bits = self.n_words.bit_length()
        size_options = ["--lda", self.k, "--lda_D", self.n_documents, "-b", hash_bits]
        rate_options = ["--power_t", 0.5, "--initial_t", 1, "--random_seed", self.seed]
        # Vowpal Wabbit drops an incomplete final minibatch, so use equal sizes.
        minibatch = self.n_documents // -(-self.n_documents // 256)
        self.model = self._run_workspace(
            *size_options, *rate_options, "--minibatch", minibatch, "-d", documents
        )

    def get_topic_word(self) -> np.ndarray:
        cells = itertools.product(range(self.n_words), range(self.k))
        weights = np.fromiter(itertools.starmap(self.model.get_weight, cells), np.float32)
        self.model.save(Path(self._directory.name, "model"))
        self.model.finish()
        return weights.reshape(self.n_words, self.k).T + self._RHO

    def infer(self, documents: Any) -> Any:
        model, output = documents.with_name("model"), documents.with_name("topics")
        self._run_workspace("--testonly", "-i", model, "-d", documents, "-p", output).finish()
        return output

    def time_inference(self, counts: Any) -> tuple[float, np.ndarray]:
        load_seconds, _ = time_call(self.infer, self.prepare_documents(counts[:1]))
        seconds, output = time_call(self.infer, self.prepare_documents(counts))
        return seconds - load_seconds, np.loadtxt(output)


class Tomotopy(System):
    """Collapsed Gibbs sampling on every core. `sweeps` lists the cumulative sweep counts at which
    the topics are recorded.
    """

    name = "tomotopy"

    def __init__(self, k: int, seed: int = 0, sweeps: tuple[int, ...] = (20, 50, 100, 200)) -> None:
        super().__init__(k, seed)
        self.sweeps = sweeps

    def fit(self, counts: Any) -> Self:
        import tomotopy

        self.n_words = counts.shape[1]
        self.model = tomotopy.LDAModel(k=self.k, seed=self.seed)
        for tokens in self._expand_tokens(counts):
            self.model.add_doc(tokens)
        for completed_sweeps, sweeps in itertools.pairwise((0, *self.sweeps)):
            # warns that threads are not reproducible
            with warnings.catch_warnings(action="ignore"):
                seconds, _ = time_call(self.model.train, sweeps - completed_sweeps, CORE_COUNT)
                self.seconds += seconds
            self.intermediate_results.append((self.seconds, self.get_topic_word()))
        _, self.topic_word = self.intermediate_results.pop()
        return self

    def _expand_tokens(self, counts: Any) -> list[list[str]]:
        names = np.arange(self.n_words).astype(str).astype(object)
        tokens = names[counts.indices].repeat(counts.data.astype(int))
        ends = np.cumsum(np.asarray(counts.sum(axis=1), int))
        return [document_tokens.tolist() for document_tokens in np.split(tokens, ends[:-1])]

    def prepare_documents(self, counts: Any) -> Any:
        return [self.model.make_doc(tokens) for tokens in self._expand_tokens(counts)]

    def get_topic_word(self) -> np.ndarray:
        weights = np.zeros((self.k, self.n_words), np.float32)
        word_indices = [int(word) for word in self.model.used_vocabs]
        weights[:, word_indices] = [
            self.model.get_topic_word_dist(topic) for topic in range(self.k)
        ]
        return weights

    def infer(self, documents: Any) -> Any:
        return self.model.infer(documents, workers=CORE_COUNT)[0]

    def build_single_query(self, counts: Any) -> Callable[[], Any]:
        return functools.partial(self.model.infer, self.prepare_documents(counts)[0], workers=1)


ONE_PASS_LDA_SYSTEMS = (GensimLda, GensimMulticore, VowpalWabbit)
"""The fast LDAs. scikit-learn's was slower than one of them in every measured case."""


def create_river_pipeline(k: int, n_documents: int) -> Any:
    """Return River's text pipeline for LDA, with the stop words that the other peers have."""
    from river import feature_extraction, preprocessing
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = feature_extraction.BagOfWords(stop_words=set(ENGLISH_STOP_WORDS))
    return words | preprocessing.LDA(k, number_of_documents=n_documents, seed=0)


def to_bags_of_words(counts: Any) -> list[list[tuple[int, int]]]:
    """Return each document's (word index, count) pairs."""
    pairs = list(zip(counts.indices.tolist(), counts.data.astype(int).tolist(), strict=True))
    return [pairs[start:stop] for start, stop in itertools.pairwise(counts.indptr)]
