"""Fingerprints that identify the feed items that have already been read.

The id alone is not enough: some feeds use one id for every item, or use the item's list index.
An item therefore matches if its content is unchanged, or if its id and either its link or its
text are unchanged, as after an edit.
"""

import collections
import hashlib
from collections.abc import Iterable, Sequence

from nid_stream.records.record import RejectedRecord
from nid_stream.sources.base import Item


def compute_digest(text: str, size: int = 8) -> str:
    """Return a one-way hash of `size` bytes in hexadecimal, which hides any secret in `text`."""
    return hashlib.blake2b(text.encode("utf-8", "replace"), digest_size=size).hexdigest()


def compute_fingerprints(items: Sequence[Item]) -> dict[str, Item]:
    """Return the distinct `items` by fingerprint: digests of the id, content, link and text.

    A link or text that several items share, such as a home page or a paywall notice, identifies
    none of them, so the title replaces it.
    """
    items_by_content = {_compute_content_digest(item): item for item in items}
    value_counts = collections.Counter(
        value for item in items_by_content.values() for value in {*_get_identity_fields(item)}
    )
    items_by_fingerprint = {}
    for content_digest, item in items_by_content.items():
        item_id, link, text, title = _get_identity_fields(item)
        unique_values = [
            next(
                (value for value in (preferred_value, title) if value and value_counts[value] == 1),
                content_digest,
            )
            for preferred_value in (link, text)
        ]
        digests = [
            compute_digest(item_id),
            content_digest,
            *(compute_digest(value, 4) for value in unique_values),
        ]
        items_by_fingerprint[" ".join(digests)] = item
    return items_by_fingerprint


def _get_identity_fields(item: Item) -> tuple[str, str, str, str]:
    if isinstance(item, RejectedRecord):
        return item.reason + item.raw, "", item.reason + item.raw, ""
    item_id = item.id or f"{item.link}\n{item.title or item.text}"
    return item_id, item.link or "", str(item.text), item.title or ""


def _compute_content_digest(item: Item) -> str:
    return compute_digest("\n".join(_get_identity_fields(item)[1:]))


def match_fingerprints(
    current_fingerprints: Iterable[str], seen_fingerprints: Iterable[str]
) -> dict[str, str]:
    """Map each of `current_fingerprints` that has a match to that one of `seen_fingerprints`.

    A seen fingerprint may be the digest of an id alone, which matches one item with that id.
    """
    seen_by_key = {
        key: fingerprint
        for fingerprint in seen_fingerprints
        for key in _build_lookup_keys(fingerprint)
    }
    matched_fingerprints = {}
    for fingerprint in current_fingerprints:
        matches = (
            seen_by_key[key] for key in _build_lookup_keys(fingerprint) if key in seen_by_key
        )
        id_digest = fingerprint.partition(" ")[0]
        if seen_fingerprint := next(matches, None) or seen_by_key.pop(id_digest, None):
            matched_fingerprints[fingerprint] = seen_fingerprint
    return matched_fingerprints


def _build_lookup_keys(fingerprint: str) -> list[str]:
    id_digest, *digests = fingerprint.split()
    return [digests[0], id_digest + digests[1], id_digest + digests[2]] if digests else [id_digest]
