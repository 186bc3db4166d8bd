"""The systems that stories are compared with. Each returns a story for every article."""

import collections
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import Stemmer
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_SIMILARITY_THRESHOLD, _STORY_LIFETIME_DAYS = 0.4, 4


def cluster_online_tfidf(texts: Sequence[str], days: Sequence[float]) -> list[int]:
    """Cluster online as Event Registry does (Rupnik and others, 2016).

    Stemmed TF-IDF vectors are compared with centroids, at a threshold of 0.4, and a story lives
    for four days after its last article. The IDF is that of the whole corpus.
    """
    stem = Stemmer.Stemmer("english").stemWords
    bags = [
        collections.Counter(
            stem([w for w in re.findall(r"\w\w+", text.lower()) if w not in ENGLISH_STOP_WORDS])
        )
        for text in texts
    ]
    document_frequencies = collections.Counter(word for bag in bags for word in bag)
    inverted_index: dict[str, dict[int, float]] = collections.defaultdict(dict)
    squared_norms, last_days, story_ids = [], [], []
    for bag, day in zip(bags, days, strict=True):
        vector = {
            word: count * math.log(len(bags) / document_frequencies[word])
            for word, count in bag.items()
        }
        norm = math.hypot(*vector.values()) or 1.0
        dot_products: dict[int, float] = collections.defaultdict(float)
        for word, weight in vector.items():
            inverted_index[word] = {
                s: w
                for s, w in inverted_index[word].items()
                if day - last_days[s] <= _STORY_LIFETIME_DAYS
            }
            for story, centroid_weight in inverted_index[word].items():
                dot_products[story] += centroid_weight * weight / norm
        story = max(
            dot_products, key=lambda s: dot_products[s] / math.sqrt(squared_norms[s]), default=-1
        )
        if story < 0 or dot_products[story] < _SIMILARITY_THRESHOLD * math.sqrt(
            squared_norms[story]
        ):
            story = len(last_days)
            squared_norms.append(0.0)
            last_days.append(day)
        squared_norms[story] += 2 * dot_products[story] + 1
        last_days[story] = day
        for word, weight in vector.items():
            inverted_index[word][story] = inverted_index[word].get(story, 0.0) + weight / norm
        story_ids.append(story)
    return story_ids


def load_embedder() -> Any:
    """Load the embedding model, which is downloaded the first time."""
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(EMBEDDING_MODEL, device="cpu")


def cluster_with_bertopic(
    texts: Sequence[str], embeddings: np.ndarray, **settings: Any
) -> list[int]:
    """Cluster in one batch. `settings` override BERTopic's defaults. Outliers get id -1."""
    from bertopic import BERTopic

    return BERTopic(**settings).fit_transform(list(texts), embeddings)[0]
