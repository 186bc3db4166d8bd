"""Detect boilerplate: the text that a publisher adds to its articles regardless of their subject.

A passage is a sentence, line or aside, or a prefix or suffix of one. `fingerprints` holds part of
the key of each recent passage. `candidates` holds those that recurred, with their scores.

Each time a passage recurs, its document is compared with the last one that contained it. A
quotation recurs in related documents, which lowers its score. A footer recurs in unrelated ones,
which raises it. Credits and gallery counters match fixed patterns and need no learning.
"""

import numpy as np

from nid_stream.compute.bits import find_next_flag
from nid_stream.compute.jit import in_place_kernel, inlined, subroutine
from nid_stream.text.filters.headlines import has_unrelated_headline, measure_headline
from nid_stream.text.keys import BY_KEY, CREDIT_KEYS, HASH_SEED, finalize_hash, is_member, mix_hash
from nid_stream.text.tables import TableSet
from nid_stream.text.tokens.scanner import (
    AFTER_PUNCTUATION,
    BOILERPLATE,
    CAPITAL,
    NUMBER,
    SENTENCE_START,
    WORD,
)
from nid_stream.text.tokens.tokenizing import Tokens

_SLIDE_COUNTER_BUCKETS = 64  # slide counters tracked at once in a document
_MAX_SLIDE_LABEL_TOKENS = 3  # before a counter


@subroutine
def _mark_credits(keys: np.ndarray, flags: np.ndarray) -> None:
    """Mark credits such as "Reporting by Ann Lee in Rome", which vary too much to recur."""
    for by_position in range(1, len(keys) - 1):
        if keys[by_position] == BY_KEY and is_member(keys[by_position - 1], CREDIT_KEYS):
            start = by_position - 1
            if not flags[start] & (AFTER_PUNCTUATION | CAPITAL):
                start -= 1  # "Additional reporting by"
            if flags[start] & (AFTER_PUNCTUATION | CAPITAL) and (
                start == by_position - 1 or flags[start] & AFTER_PUNCTUATION
            ):
                stop = by_position + 1
                while stop < len(keys) and flags[stop] & (CAPITAL | WORD) != WORD:
                    if flags[stop] & SENTENCE_START or keys[stop] == BY_KEY:
                        break
                    stop += 1
                for token in range(start, stop):
                    flags[token] |= BOILERPLATE


@subroutine
def _mark_slides(keys: np.ndarray, flags: np.ndarray, slide_positions: np.ndarray) -> None:
    """Mark "Slide 3 of 20", and the following tokens that repeat slide 2, such as a title."""
    for bucket in range(_SLIDE_COUNTER_BUCKETS):
        slide_positions[bucket] = 0  # keyed by label and total, because dates occur between slides
    position = 0
    while True:
        position = find_next_flag(flags, NUMBER, position + 1)
        if position >= len(keys) - 2:
            return
        if not flags[position - 1] & CAPITAL:
            continue
        total_position = position + 1 if flags[position + 1] & (NUMBER | WORD) else position + 2
        if not flags[total_position] & NUMBER:
            continue
        bucket = mix_hash(keys[position - 1] ^ keys[total_position]) & (_SLIDE_COUNTER_BUCKETS - 1)
        previous_position, slide_positions[bucket] = slide_positions[bucket], position
        shift, start, stop, word_count = position - previous_position, position, position + 1, 0
        if previous_position and keys[previous_position] != keys[position]:
            while (
                start > max(shift, position - _MAX_SLIDE_LABEL_TOKENS)
                and not flags[start] & SENTENCE_START
            ):
                if keys[start - 1] != keys[start - 1 - shift]:
                    break
                start -= 1
            while stop < min(len(keys), start + shift) and keys[stop] == keys[stop - shift]:
                stop += 1
        for token in range(start, stop):
            word_count += flags[token] & WORD
        # With only one word, the match may be a date.
        if start < position and stop > total_position and word_count > 1:
            for token in range(start, stop):
                flags[token] |= BOILERPLATE
            for token in range(start - shift, previous_position):
                flags[token] |= BOILERPLATE


_FINGERPRINT_BUCKETS, _CANDIDATE_BUCKETS = 1 << 18, 1 << 14
_SCORE_THRESHOLD = 4  # the score at which a passage is boilerplate

_MIN_AFFIX_TOKENS, _MAX_AFFIX_TOKENS = 4, 32
_MAX_NAME_TOKENS = 8
_MAX_TEASER_LABEL_TOKENS = 3  # before a teaser's title
_MIN_TITLE_TOKENS = 3
_MIN_ARTICLE_TOKENS = 24  # a shorter document retains its first passage


@inlined
def _get_score(candidates: np.ndarray, key: int) -> int:
    """Return the score of a passage, or -1 if it is not a candidate."""
    bucket = key & (_CANDIDATE_BUCKETS - 1)
    return candidates[bucket, 1] if candidates[bucket, 0] == key >> 32 else -1


@inlined
def _record_passage(candidates: np.ndarray, fingerprints: np.ndarray, key: int) -> bool:
    """Store the fingerprint of `key`, if learning, and return whether the passage recurs."""
    was_seen = False
    if len(fingerprints):
        bucket, fingerprint = key & (_FINGERPRINT_BUCKETS - 1), (key >> 48) & 0xFFFF | 1
        was_seen, fingerprints[bucket] = fingerprints[bucket] == fingerprint, fingerprint
    return was_seen | (_get_score(candidates, key) >= 0)


@subroutine
def _compute_numbered_label_key(keys: np.ndarray, flags: np.ndarray, start: int, stop: int) -> int:
    """Return a key for "Hide Caption 3 of 20" that ignores its numbers, or 0 for other text."""
    key = name_count = 0
    while flags[start] & (CAPITAL | NUMBER) == CAPITAL:
        key = mix_hash(key ^ keys[start])
        name_count += flags[start] & WORD
        start += 1
    if name_count < 2 or not flags[start] & NUMBER:
        return 0
    word_count = 0
    for token in range(start, stop):
        word_count += flags[token] & WORD
    return key if word_count <= 1 else 0


@subroutine
def _find_teaser_template(
    keys: np.ndarray,
    previous_start: int,
    previous_stop: int,
    start: int,
    stop: int,
    candidates: np.ndarray,
    fingerprints: np.ndarray,
    passages: np.ndarray,
) -> int:
    """Write the recurring segments around a title that two nearby passages share.

    Return their count. In "Now Playing Floods hit Rome Replay | Up Next Floods hit Rome", the
    prefix and suffix search would mistake those segments for names.
    """
    count = label_length = title_length = 0
    while title_length < _MIN_TITLE_TOKENS:
        label_length, title_length = label_length + 1, 0
        if label_length > _MAX_TEASER_LABEL_TOKENS:
            return 0
        max_length = min(previous_stop - previous_start, stop - start) - label_length
        while (
            title_length < max_length
            and keys[previous_start + label_length + title_length]
            == keys[start + label_length + title_length]
        ):
            title_length += 1
    for segment in range(3):
        if segment == 0:
            segment_start = previous_start
        elif segment == 1:
            segment_start = start
        else:
            segment_start = previous_start + label_length + title_length
        segment_stop = segment_start + label_length if segment < 2 else previous_stop
        key = segment
        for token in range(segment_start, segment_stop):
            key = mix_hash(key ^ keys[token])
        key = finalize_hash(key)
        if segment_start < segment_stop and _record_passage(candidates, fingerprints, key):
            passages[count, 0] = key
            passages[count, 1], passages[count, 2] = segment_start, segment_stop
            count += 1
    return count


@subroutine
def _find_passages(
    keys: np.ndarray,
    flags: np.ndarray,
    candidates: np.ndarray,
    fingerprints: np.ndarray,
    passages: np.ndarray,
) -> int:
    """Write the key, start and stop of each recurring passage, and return their count."""
    count = previous_start = start = stop = 0
    while stop < len(keys):
        second_previous_start, previous_start, start = previous_start, start, stop
        passage_key, flag_union = HASH_SEED, 0
        while True:  # unsigned indices avoid Numba's check for negative ones
            passage_key = mix_hash(passage_key ^ keys[np.uint64(stop)])
            flag_union |= flags[np.uint64(stop)]
            stop += 1
            if stop == len(keys) or flags[np.uint64(stop)] & SENTENCE_START:
                break
        if not flag_union & WORD:
            continue
        # Compare with the last two passages, because a teaser's title may end a sentence.
        for other_start, other_stop in (
            (previous_start, start),
            (second_previous_start, previous_start),
        ):
            if (
                min(other_stop - other_start, stop - start) > _MAX_TEASER_LABEL_TOKENS
                and keys[other_start + _MAX_TEASER_LABEL_TOKENS]
                == keys[start + _MAX_TEASER_LABEL_TOKENS]
                and keys[other_start] != keys[start]
            ):
                count += _find_teaser_template(
                    keys,
                    other_start,
                    other_stop,
                    start,
                    stop,
                    candidates,
                    fingerprints,
                    passages[count:],
                )
                break
        is_headline = start == 0 and len(keys) < _MIN_ARTICLE_TOKENS
        label_key = (
            _compute_numbered_label_key(keys, flags, start, stop) if flag_union & NUMBER else 0
        )
        passage_key = finalize_hash(label_key or passage_key)
        if not is_headline and _record_passage(candidates, fingerprints, passage_key):
            passages[count, 0], passages[count, 1], passages[count, 2] = passage_key, start, stop
            count += 1
            if _get_score(candidates, passage_key) >= _SCORE_THRESHOLD:
                continue
        for step in range(-1, 0 if is_headline else 2, 2):
            # Extend a suffix or prefix while it recurs. Skip one that could be a name.
            key, capital_count, lowercase_count, remaining_misses = step, 0, 0, 1
            for length in range(1, min(stop - start, _MAX_AFFIX_TOKENS + 1)):
                token = start + length - 1 if step > 0 else stop - length
                key, flag = mix_hash(key ^ keys[np.uint64(token)]), flags[np.uint64(token)]
                capital_count += flag & CAPITAL != 0
                lowercase_count += flag & (CAPITAL | WORD) == WORD
                is_prose = (
                    (length >= _MIN_AFFIX_TOKENS)
                    & (lowercase_count >= 2)
                    & (2 * capital_count < length)
                )
                if not is_prose | (length > _MAX_NAME_TOKENS):
                    continue
                if _record_passage(candidates, fingerprints, finalize_hash(key)):
                    passages[count, 0] = finalize_hash(key)
                    passages[count, 1] = start if step > 0 else token
                    passages[count, 2] = token + 1 if step > 0 else stop
                    count += 1
                    remaining_misses = 8
                else:
                    remaining_misses -= 1
                    if remaining_misses == 0:
                        break
    return count


_MAX_SCORE = 24
_KEYWORD_COUNT = 8  # stored for the last document that contained a passage
_MIN_REMAINING_WORDS = 3  # with fewer, and no headline, a document is retained whole
_MAX_COMPARED_TOKENS = 500
_WORD_COUNT_BUCKETS = 1 << 16
# An entry of `word_counts` is a presence bit plus twice the count outside recurring passages.
_PRESENT_BIT, _NOVEL_INCREMENT = 1, 2


class BoilerplateFilter(TableSet):
    """Fingerprints of recent passages, and the scores of those that recur."""

    def __init__(self, learns: bool = True) -> None:
        # Each row holds the high 32 bits of a key, and its score.
        self.candidates = np.zeros((_CANDIDATE_BUCKETS, 2), np.int32)
        self.fingerprints = np.zeros(_FINGERPRINT_BUCKETS if learns else 0, np.uint16)
        self.keywords = np.zeros((_CANDIDATE_BUCKETS if learns else 0, _KEYWORD_COUNT), np.uint16)

    def get_tables(self) -> dict[str, np.ndarray]:
        return {"suspects": self.candidates, "seen": self.fingerprints, "keywords": self.keywords}

    def drop_boilerplate(self, tokens: Tokens) -> None:
        """Clear WORD and set BOILERPLATE on boilerplate. Stop words must be cleared already."""
        _drop_boilerplate(
            tokens.indptr,
            tokens.folded_keys,
            tokens.flags,
            self.candidates,
            self.fingerprints,
            self.keywords,
            np.empty((2 * len(tokens.flags), 3), np.int64),
            np.zeros(_WORD_COUNT_BUCKETS if len(self.fingerprints) else 0, np.uint16),
            np.empty(_KEYWORD_COUNT, np.uint16),
            np.empty(_SLIDE_COUNTER_BUCKETS, np.int64),
        )

    def freeze(self) -> BoilerplateFilter:
        """Return a copy that drops the same passages and does not learn."""
        frozen_filter = BoilerplateFilter(learns=False)
        frozen_filter.candidates = self.candidates * (self.candidates[:, 1:] >= _SCORE_THRESHOLD)
        return frozen_filter


@subroutine
def _select_keywords(
    keys: np.ndarray, flags: np.ndarray, word_counts: np.ndarray, document_keywords: np.ndarray
) -> bool:
    """Count the words, and select the most frequent ones outside recurring passages.

    Return whether the document has enough novel words for its passages to be scored.
    """
    word_count = novel_count = 0
    for token in range(len(keys)):
        is_word = flags[token] & WORD
        is_novel = flags[token] & (WORD | BOILERPLATE) == WORD
        bucket = np.uint16(keys[token])
        word_counts[bucket] = (word_counts[bucket] | is_word) + _NOVEL_INCREMENT * is_novel
        word_count += is_word
        novel_count += is_novel
    for rank in range(_KEYWORD_COUNT):
        document_keywords[rank] = 0
    weakest_rank, min_count = _KEYWORD_COUNT - 1, max(word_counts[0], _PRESENT_BIT)
    for token in range(len(keys)):
        bucket = np.uint16(keys[token])
        if word_counts[bucket] > min_count and not is_member(
            bucket, document_keywords[:_KEYWORD_COUNT]
        ):
            document_keywords[weakest_rank], min_priority = bucket, 1 << 32
            for rank in range(_KEYWORD_COUNT):  # ties evict the last keyword
                count = word_counts[document_keywords[rank]]
                min_priority = min(min_priority, count * _KEYWORD_COUNT + _KEYWORD_COUNT - 1 - rank)
            weakest_rank = _KEYWORD_COUNT - 1 - min_priority % _KEYWORD_COUNT
            min_count = max(min_priority // _KEYWORD_COUNT, _PRESENT_BIT)
    if novel_count >= _KEYWORD_COUNT or (
        novel_count >= _MIN_REMAINING_WORDS and 5 * novel_count >= word_count
    ):
        return True
    # Few novel words: either a resent article, or a headline above a notice.
    return novel_count > 0 and not flags[0] & BOILERPLATE and has_unrelated_headline(keys, flags)


@subroutine
def _update_score(
    key: int,
    keys: np.ndarray,
    flags: np.ndarray,
    word_counts: np.ndarray,
    document_keywords: np.ndarray,
    candidate: np.ndarray,
    keywords: np.ndarray,
) -> None:
    """Raise or lower the score of the passage whose tokens are `keys`."""
    if candidate[0] != key >> 32:
        if candidate[1] > 0:
            candidate[1] -= 1
            return
        candidate[0] = key >> 32
    else:
        keyword_count = shared_count = word_count = repeated_count = equal_count = 0
        for rank in range(_KEYWORD_COUNT):
            keyword = keywords[rank]
            equal_count += keyword == document_keywords[rank]
            keyword_count += keyword != 0
            shared_count += keyword != 0 and word_counts[keyword] != 0
        if equal_count == _KEYWORD_COUNT:  # the passage occurs twice in one document
            return
        for token in range(len(keys)):
            if flags[token] & WORD:
                word_count += 1
                repeated_count += word_counts[np.uint16(keys[token])] >= _NOVEL_INCREMENT
        if 8 * shared_count >= 3 * keyword_count or 2 * repeated_count > word_count:
            candidate[1] = max(candidate[1] - 1, 0)
        elif candidate[1] + 1 >= _SCORE_THRESHOLD:
            candidate[1] = min(max(candidate[1] + 2, 3 * _SCORE_THRESHOLD), _MAX_SCORE)
        else:
            candidate[1] += 1
    for rank in range(_KEYWORD_COUNT):
        keywords[rank] = document_keywords[rank]


@subroutine
def _mark_passages(
    flags: np.ndarray, passages: np.ndarray, candidates: np.ndarray, min_score: int
) -> None:
    """Set BOILERPLATE on the passages that score at least `min_score`, and clear it elsewhere."""
    for token in range(len(flags)):
        flags[token] &= ~BOILERPLATE
    for passage in range(len(passages)):
        if _get_score(candidates, passages[passage, 0]) >= min_score:
            for token in range(np.uint64(passages[passage, 1]), np.uint64(passages[passage, 2])):
                flags[token] |= BOILERPLATE


@in_place_kernel
def _drop_boilerplate(
    indptr: np.ndarray,
    all_keys: np.ndarray,
    all_flags: np.ndarray,
    candidates: np.ndarray,
    fingerprints: np.ndarray,
    keywords: np.ndarray,
    passage_buffer: np.ndarray,
    word_counts: np.ndarray,
    document_keywords: np.ndarray,
    slide_positions: np.ndarray,
) -> None:
    for document in range(len(indptr) - 1):
        start, stop = indptr[document], indptr[document + 1]
        keys, flags = all_keys[start:stop], all_flags[start:stop]
        passage_count = _find_passages(keys, flags, candidates, fingerprints, passage_buffer)
        passages = passage_buffer[:passage_count]
        if len(passages) and len(fingerprints):
            _mark_passages(flags, passages, candidates, -1)
            compared_keys = keys[:_MAX_COMPARED_TOKENS]
            compared_flags = flags[:_MAX_COMPARED_TOKENS]
            if _select_keywords(compared_keys, compared_flags, word_counts, document_keywords):
                for passage in range(len(passages)):
                    key = passages[passage, 0]
                    passage_start, passage_stop = passages[passage, 1], passages[passage, 2]
                    bucket = key & (_CANDIDATE_BUCKETS - 1)
                    _update_score(
                        key,
                        keys[passage_start:passage_stop],
                        flags[passage_start:passage_stop],
                        word_counts,
                        document_keywords,
                        candidates[bucket],
                        keywords[bucket],
                    )
            for key in compared_keys:
                word_counts[np.uint16(key)] = 0
        _mark_passages(flags, passages, candidates, _SCORE_THRESHOLD)
        _mark_credits(keys, flags)
        _mark_slides(keys, flags, slide_positions)
        remaining_count = 0
        for flag in flags:
            remaining_count += flag & (WORD | BOILERPLATE) == WORD
            if remaining_count == _MIN_REMAINING_WORDS:
                break
        has_enough_words = remaining_count >= _MIN_REMAINING_WORDS or (
            remaining_count > 0 and measure_headline(keys, flags) > 0
        )
        flag_to_clear = WORD if has_enough_words else BOILERPLATE
        for token in range(len(flags)):
            flags[token] &= ~flag_to_clear if flags[token] & BOILERPLATE else 0xFF
