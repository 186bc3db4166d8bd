"""Group the inflected forms of a word, so that a displayed word list contains only one of them.

Forms share a Snowball stem. Snowball ignores some regular stem changes, and may truncate an
uninflected name more than its other cases, so a word has several stems here. Stems are compared
only within one list, where a false match just hides a word.
"""

import functools
import re
from collections.abc import Iterable, Sequence

import Stemmer

_LANGUAGE_BY_SCRIPT = {
    "[а-яёіїєґ]": "ru",
    "[α-ω]": "el",
    "[ա-ֆ]": "hy",
    "[\u0600-\u06ff]": "ar",
    "[\u0900-\u097f]": "hi",
    "[\u0b80-\u0bff]": "ta",
}
_SCRIPT_PATTERN = re.compile(
    "|".join(f"(?P<{name}>{letters})" for letters, name in _LANGUAGE_BY_SCRIPT.items())
)
_FALLBACK_LANGUAGES = {"af": "nl", "gl": "pt", "hr": "sr", "ms": "id", "sk": "cs", "sl": "sr"}

# Substitutions applied to a word before stemming, and to its stems afterwards.
_WORD_RULES = {
    "ar": {"^[وفبل](?=ا|..ة$)(?=...)": ""},  # "and", "so", "in" and "for" join the next word
    "en": {"(?<=.)men$|^men$": "man", "children$": "child"},
    "fi": {"nen$": "sen"},  # "Rantanen" and "Rantasen"
    "hi": {"\u093c": ""},  # the nukta
    "ru": {"[ії]в$": "ов", "ої$": "ой", "[ії]": "и", "є": "е"},  # Ukrainian has no stemmer
}
_STEM_RULES = {
    "fi": {  # consonant gradation, and the stems of "nainen", "hallitus" and "mies"
        "(?<=...[lr])[lrt]$": "",
        "(?<=...)(ks|st|nn|nt|tt|[dhnt])$": "s",
        "(?<=...)(kk|[gj])$": "k",
        "(?<=...)(pp|v)$": "p",
        "d$": "t",
    },
    "ru": {"(?<=..)[ео](?=[кнц]$)": ""},  # the vowel that drops out of "конец"
    "tr": {"(?<=...)[aeıiouüy]+s$": ""},  # the possessive of "belediyesi"
}
_COMPILED_WORD_RULES, _COMPILED_STEM_RULES = (
    {code: {re.compile(old): new for old, new in rules.items()} for code, rules in table.items()}
    for table in (_WORD_RULES, _STEM_RULES)
)
_TRAILING_VOWELS = re.compile("(?<=...)[aeiouyäöıüąęаеиоуыьэюяй]+$")


def group_forms(words: Sequence[str], language: str) -> list[int]:
    """Return, for each word, the index of the first word in `words` that is a form of it.

    `language` is the ISO 639-1 code assumed for words in Latin script.

    >>> group_forms(["украине", "banks", "украину", "bank", "iran", "iraq"], "en")
    [0, 1, 0, 1, 4, 5]
    """
    first_index_by_stem: dict[str, int] = {}
    group_ids = list(range(len(words)))
    for index, word in enumerate(words):
        for stem in _compute_stems(word, language):
            other_index = first_index_by_stem.setdefault(stem, index)
            if other_index == index or group_ids[other_index] == group_ids[index]:
                continue
            lower_id, higher_id = sorted((group_ids[other_index], group_ids[index]))
            if higher_id == index:
                group_ids[index] = lower_id
            else:
                group_ids = [
                    lower_id if group_id == higher_id else group_id for group_id in group_ids
                ]
    return group_ids


def select_one_per_group[Item](
    items: Sequence[Item], order: Iterable[int], group_ids: Sequence[int]
) -> tuple[Item, ...]:
    """Return `items` at the indices in `order`, retaining only the first item of each group."""
    first_by_group: dict[int, Item] = {}
    for index in order:
        first_by_group.setdefault(group_ids[index], items[index])
    return tuple(first_by_group.values())


def truncate_to_groups(
    order: Sequence[int], group_ids: Sequence[int], group_count: int
) -> Sequence[int]:
    """Return the shortest prefix of `order` that covers `group_count` groups, or all of it."""
    seen_groups = set()
    for length, index in enumerate(order, 1):
        seen_groups.add(group_ids[index])
        if len(seen_groups) == group_count:
            return order[:length]
    return order


@functools.lru_cache(1 << 15)
def _compute_stems(word: str, language: str) -> frozenset[str]:
    script = _SCRIPT_PATTERN.match(word)
    if script and (script.lastgroup, language) != ("ar", "fa"):
        language = str(script.lastgroup)
    language = _FALLBACK_LANGUAGES.get(language, language)
    try:
        stemmer = Stemmer.Stemmer(language, 0)  # not shared: stemmers are not thread-safe
    except KeyError:
        return frozenset([word])
    normalized = _apply_rules(word, _COMPILED_WORD_RULES.get(language, {}))
    stems = {stemmer.stemWord(normalized), stemmer.stemWord(word)}
    if language != "en":
        truncated_stems = {_TRAILING_VOWELS.sub("", stem) for stem in (*stems, normalized)}
        stems |= {
            _apply_rules(stem, _COMPILED_STEM_RULES.get(language, {})) for stem in truncated_stems
        }
    return frozenset(stems)


def _apply_rules(word: str, replacements: dict[re.Pattern[str], str]) -> str:
    for pattern, replacement in replacements.items():
        word = pattern.sub(replacement, word)
    return word
