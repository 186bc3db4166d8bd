"""Synthetic topics and documents as arrays. Subject s has the 40 words from slot 40 * s on."""

import numpy as np
from scipy import sparse

from nid_stream.compute.sparse import Documents
from nid_stream.topics.learner import Learner
from nid_stream.topics.plan import Estimator, RefreshOptions
from nid_stream.topics.topic_set import TopicSet

WORDS_PER_SUBJECT, N_SUBJECTS = 40, 8
N_WORDS = WORDS_PER_SUBJECT * N_SUBJECTS


def build_distribution(*subjects):
    """Return the word probabilities of an even mixture of subjects."""
    probabilities = np.zeros((N_SUBJECTS, WORDS_PER_SUBJECT))
    for subject in subjects:
        probabilities[subject] += 1 / np.arange(2, WORDS_PER_SUBJECT + 2)
    return probabilities.ravel() / probabilities.sum()


def build_topic_set(distributions, ids=None):
    topics = TopicSet.create((5000 * np.transpose(distributions) + 0.02).astype(np.float32))
    if ids is not None:
        topics.ids = np.array(ids)
    return topics


def draw_documents(subjects, n_documents, seed=0):
    rng = np.random.default_rng(seed)
    probabilities = np.array([build_distribution(subject) for subject in range(N_SUBJECTS)])
    counts = rng.multinomial(30, probabilities[rng.choice(subjects, n_documents)])
    return Documents.from_matrix(sparse.csr_array(counts))


def train_learner(subjects, n_documents, n_topics=4, has_half_life=False):
    learner = Learner(Estimator("auto", True, True, 1000, 0))
    options = RefreshOptions(n_topics, has_half_life)
    learner.learn(
        draw_documents(subjects, n_documents), np.ones(n_documents), 1.0, N_WORDS, options
    )
    return learner


def get_leading_subjects(word_topic):
    return (word_topic.argmax(axis=0) // WORDS_PER_SUBJECT).tolist()
