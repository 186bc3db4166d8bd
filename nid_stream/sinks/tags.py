"""The per-document topic fields that `infer` and `--shares` write."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson

from nid_stream.compute.jit import in_place_kernel
from nid_stream.snapshot.summary import format_timestamp

_DECIMALS = 8  # the precision in which shares are computed
_DIGIT_ZERO, _DECIMAL_POINT, _CLOSING_BRACE = b"0.}"


def iter_tag_fields(
    labels: Mapping[int, str],
    version: int | None,
    shares: np.ndarray,
    fits: np.ndarray,
    times: Sequence[float | None],
) -> Iterator[dict[str, Any]]:
    """Yield each document's fields, for serialization with orjson.

    `shares` has shape (n_documents, n_topics), with columns in the order of `labels`, which maps
    topic ids to labels. `fits` and `times` (Unix seconds) have length n_documents.
    """
    topic_ids = list(labels)
    top_columns = shares.argmax(axis=1).tolist() if topic_ids else [0] * len(shares)
    has_topics_mask: Any = shares.any(axis=1).tolist()
    columns = (
        _encode_shares(topic_ids, shares),
        has_topics_mask,
        top_columns,
        fits.astype(float).round(3).tolist(),
    )
    for shares_json, has_topics, top_column, fit, time in zip(*columns, times, strict=True):
        topic_id = topic_ids[top_column] if has_topics else None
        yield {
            "topics": orjson.Fragment(shares_json) if has_topics else {},
            "topic": topic_id,
            "label": None if topic_id is None else labels[topic_id],
            "fit": fit,
            "version": version,
            "time": format_timestamp(time),
        }


def _encode_shares(topic_ids: Sequence[int], shares: np.ndarray) -> list[bytes]:
    """Encode each row as a JSON object keyed by topic id, without creating Python floats."""
    keys = [f'{"," if column else "{"}"{topic_id}":' for column, topic_id in enumerate(topic_ids)]
    key_bytes = np.frombuffer("".join(keys).encode(), np.uint8)
    output = np.empty(
        (len(shares), len(key_bytes) + len(topic_ids) * (_DECIMALS + 2) + 1), np.uint8
    )
    scaled_shares = np.rint(np.ascontiguousarray(shares, float) * 10**_DECIMALS).astype(np.uint32)
    _write_json_rows(key_bytes, np.cumsum([0, *map(len, keys)]), scaled_shares, output.reshape(-1))
    return list(map(np.ndarray.tobytes, output))


@in_place_kernel
def _write_json_rows(
    key_bytes: np.ndarray, key_offsets: np.ndarray, scaled_shares: np.ndarray, output: np.ndarray
) -> None:
    offset = 0
    for row in range(len(scaled_shares)):
        for column in range(scaled_shares.shape[1]):
            for byte in key_bytes[key_offsets[column] : key_offsets[column + 1]]:
                output[offset] = byte
                offset += 1
            remaining_digits = np.uint64(scaled_shares[row, column])
            for digit_index in range(_DECIMALS):
                output[offset + _DECIMALS + 1 - digit_index] = (
                    _DIGIT_ZERO + remaining_digits % np.uint64(10)
                )
                remaining_digits //= np.uint64(10)
            output[offset], output[offset + 1] = _DIGIT_ZERO + remaining_digits, _DECIMAL_POINT
            offset += _DECIMALS + 2
        output[offset] = _CLOSING_BRACE
        offset += 1
