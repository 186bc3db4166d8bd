"""The MeCab morphological analyser, with one dictionary each for Japanese and Korean."""

import functools
import os
import shlex
from collections.abc import Callable

MAX_SPAN_LENGTH = 1000
"""Characters analysed in one call. MeCab rejects a very long sentence."""

_OUTPUT_FORMAT = r"%m,%f[0],%f[1],%f[2]\n"


def parse_morphemes(dictionary_path: str, text: str) -> list[list[str]]:
    """Return each morpheme's surface form and three tag levels. `text` must have no commas."""
    return [line.split(",") for line in _get_parser(dictionary_path)(text).splitlines()[:-1]]


@functools.cache
def _get_parser(dictionary_path: str) -> Callable[[str], str]:
    """Return a parser that threads can share: it holds the GIL until it has copied its result."""
    import fugashi

    options = ["-r", os.devnull, "-d", dictionary_path, "-F", _OUTPUT_FORMAT, "-U", _OUTPUT_FORMAT]
    return fugashi.GenericTagger(shlex.join(options)).parse
