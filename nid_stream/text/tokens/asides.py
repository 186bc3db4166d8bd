"""Drop the teasers and photo credits that a publisher inserts in an article.

They name different stories and people each time, or recur only among related articles, so the
boilerplate filter cannot learn them. They are matched by pattern instead.
"""

import functools
import operator

import numpy as np

from nid_stream.compute.bits import find_next_flag
from nid_stream.compute.jit import in_place_kernel, subroutine
from nid_stream.text.keys import BY_KEY, compute_constant_key, is_member
from nid_stream.text.tokens.scanner import (
    AFTER_PUNCTUATION,
    CAPITAL,
    LINE_START,
    SENTENCE_START,
    WORD,
)


def _compute_label_keys(labels: str) -> np.ndarray:
    """Return a key for each label: the XOR of the keys of its underscore-separated words."""
    words = (map(compute_constant_key, label.split("_")) for label in labels.split())
    return np.array([functools.reduce(operator.xor, keys) for keys in words], np.int64)


_TEASER_LABELS = _compute_label_keys("""
    more related read watch read_more read_also read_next also_read see_also see_more now_watch
    related_story related_stories related_article related_articles related_video recommended
    related_coverage related_reading more_on_this don't_miss lesen_sie_hier lesen_sie_mehr
    lesen_sie_auch auch_interessant mehr_zum_thema lire_aussi à_lire_aussi lea_también lee_también
    te_puede_interesar leia_também leia_mais leggi_anche lees_ook läs_också läs_mer les_også
    læs_også lue_myös lue_lisää czytaj_także czytaj_też читайте_также читайте_також
""")
_CREDIT_LABELS = _compute_label_keys(
    "photo photograph photographer picture image credit foto kuva bild фото"
)
_AGENCIES = _compute_label_keys("""
    getty images photo file pool ap afp reuters bloomberg upi epa efe ansa apa dpa lusa tass
    xinhua anadolu lehtikuva imago shutterstock istock alamy nurphoto sipa zuma flickr wikimedia
""")
_MORE_KEY, _VIA_KEY = map(compute_constant_key, ("more", "via"))
_SLASH, _PIPE, _COLON, _CAPITAL_E = map(ord, "/|:E")
_SPACE, _NO_BREAK_SPACE, _NARROW_SPACE = map(ord, " \xa0\u202f")  # French has one before a colon

_MIN_ARTICLE_TOKENS = 60  # in a shorter text, "Watch: ..." is the news itself
_MAX_HEADLINE_TOKENS = 25
_MAX_LABEL_TOKENS = 3
_MAX_TEASER_TOKENS = 30
_MAX_CARD_TOKENS = 90
_MAX_NAME_TOKENS = 6
_MAX_CREDIT_TOKENS = 10
_MAX_PHOTOGRAPHER_TOKENS = 3


@in_place_kernel
def drop_asides(
    codes: np.ndarray,
    indptr: np.ndarray,
    all_keys: np.ndarray,
    all_flags: np.ndarray,
    all_spans: np.ndarray,
    follows_delimiter: np.ndarray,
) -> None:
    """Clear WORD on the teasers and credits in the scanner's output."""
    all_triggers = follows_delimiter[1:]  # the few tokens at which an aside can be detected
    for token in range(indptr[-1]):
        all_triggers[token] |= (all_keys[token] == BY_KEY) | (all_keys[token] == _MORE_KEY)
    for document in range(len(indptr) - 1):
        document_start, document_stop = indptr[document], indptr[document + 1]
        keys = all_keys[document_start:document_stop]
        flags = all_flags[document_start:document_stop]
        spans = all_spans[document_start:document_stop]
        triggers, token = all_triggers[document_start:document_stop], -1
        while True:
            token = find_next_flag(triggers, 1, token + 1)
            if token == len(keys):
                break
            key, end = keys[token], np.uint32(spans[token, 1])
            delimiter = codes[end]
            is_spaced = (
                (delimiter == _SPACE)
                | (delimiter == _NO_BREAK_SPACE)
                | (delimiter == _NARROW_SPACE)
            )
            delimiter = codes[end + is_spaced]
            # A pipe in a headline, as in "Pears ripen | Reuters", is not a delimiter.
            is_pipe = (delimiter == _PIPE) & (token >= _MAX_HEADLINE_TOKENS)
            is_credit_delimiter = (delimiter == _SLASH) | is_pipe
            is_label_delimiter = (delimiter == _COLON) | is_pipe
            start = stop = token
            if is_label_delimiter or key == BY_KEY:
                start, stop = _find_labeled_aside(keys, flags, token)
            elif key == _MORE_KEY and codes[end - 1] == _CAPITAL_E:
                start, stop = _find_card_start(codes, flags, spans, token), token + 1
            if is_credit_delimiter and stop <= start:
                start, stop = _find_agency_credit(keys, flags, token)
            for aside_token in range(start, stop):
                flags[aside_token] &= ~WORD


@subroutine
def _find_labeled_aside(keys: np.ndarray, flags: np.ndarray, token: int) -> tuple[int, int]:
    """Return the token range of "Photo: Ann Lee", "Photo by Ann Lee" or "Read more: ...".

    The label ends at `token`. The range is empty if there is no match.
    """
    start = token - (keys[token] == BY_KEY)
    if start <= 0:  # a headline
        return token, token
    if (
        start > 1
        and not flags[start] & AFTER_PUNCTUATION
        and is_member(keys[start], _CREDIT_LABELS)
    ):
        start -= is_member(keys[start - 1], _CREDIT_LABELS)  # "Photo credit:"
    if flags[start] & CAPITAL and is_member(keys[start], _CREDIT_LABELS):
        return start, _find_names_end(keys, flags, token + 1)
    start, label_key = token, keys[token]
    while not flags[start] & SENTENCE_START and token - start < _MAX_LABEL_TOKENS:
        start -= 1
        label_key ^= keys[start]
    is_label = (start > 0) & (flags[start] & CAPITAL != 0) & (len(keys) >= _MIN_ARTICLE_TOKENS)
    if is_label and is_member(label_key, _TEASER_LABELS):
        for stop in range(token + 2, token + _MAX_TEASER_TOKENS):  # the label may have its own line
            if stop >= len(keys) or flags[stop] & LINE_START:
                return start, stop if stop < len(keys) else len(keys)
    return token, token


@subroutine
def _find_agency_credit(keys: np.ndarray, flags: np.ndarray, token: int) -> tuple[int, int]:
    """Find "Ann Lee/Getty Images" or "REUTERS/Ann Lee", with the slash after `token`.

    One agency's name in the middle of a sentence is prose, as in "rules from the EPA/NHTSA".
    """
    stop = token + 1
    while stop < len(keys) and flags[stop] & CAPITAL and is_member(keys[stop], _AGENCIES):
        stop += 1
    start = token
    if stop == token + 1:
        if not (flags[token] & CAPITAL and is_member(keys[token], _AGENCIES)):
            return token, token
        # The agency's name may have two words, as in "AP Photo/".
        if not flags[token] & AFTER_PUNCTUATION and is_member(keys[token - 1], _AGENCIES):
            start -= 1
        stop = _find_names_end(keys, flags, stop)
    elif (
        stop < len(keys)
        and not flags[stop] & (CAPITAL | AFTER_PUNCTUATION)
        and keys[stop] != _VIA_KEY
    ):
        return token, token  # "an Ipsos/Reuters poll"
    else:
        while token - start < _MAX_PHOTOGRAPHER_TOKENS - 1 and not flags[start] & AFTER_PUNCTUATION:
            if not flags[start - 1] & CAPITAL:
                break
            start -= 1
    agency_count = 0
    for credit_token in range(start, stop):
        agency_count += is_member(keys[credit_token], _AGENCIES)
    continues_sentence = (
        stop < len(keys) and not flags[stop] & AFTER_PUNCTUATION and stop - start == 2
    )
    if agency_count == 1 and (
        start == 0 or continues_sentence or not flags[start] & AFTER_PUNCTUATION
    ):
        return token, token
    return start, stop


@subroutine
def _find_names_end(keys: np.ndarray, flags: np.ndarray, start: int) -> int:
    """Return where the names from `start` end their sentence, or 0 if prose follows them."""
    for stop in range(start, start + _MAX_CREDIT_TOKENS):
        if stop == len(keys) or flags[stop] & SENTENCE_START:
            return stop
        if not flags[stop] & CAPITAL and keys[stop] != _VIA_KEY:
            break
    return 0


@subroutine
def _find_card_start(
    codes: np.ndarray, flags: np.ndarray, spans: np.ndarray, more_token: int
) -> int:
    """Return the start of a name's hover card of headlines, which ends at `more_token`.

    As text it reads "Ann Lee Ann Mary LeeFloods hit Rome ... MORE": the name is repeated, often
    with no space before the first headline.
    """
    for repeat_token in range(more_token - 1, 0, -1):
        if more_token - repeat_token > _MAX_CARD_TOKENS or flags[repeat_token] & LINE_START:
            break
        name_token = repeat_token - 1
        while (
            flags[repeat_token] & CAPITAL
            and name_token >= 0
            and repeat_token - name_token <= _MAX_NAME_TOKENS
        ):
            name_offset, repeat_offset = spans[name_token, 0], spans[repeat_token, 0]
            while name_offset < spans[name_token, 1] and codes[name_offset] == codes[repeat_offset]:
                name_offset, repeat_offset = name_offset + 1, repeat_offset + 1
            is_whole_name = (codes[repeat_offset] != _SPACE) | (repeat_token - name_token > 1)
            if name_offset == spans[name_token, 1] and flags[name_token] & WORD and is_whole_name:
                return name_token + 1
            if not flags[name_token] & CAPITAL:
                break
            name_token -= 1
    return more_token + 1
