"""Convert strings to bags of words: tokens, stop words, boilerplate, duplicates and phrases."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nid_stream.text.encoder import Encoder
    from nid_stream.text.lexicon import Lexicon
    from nid_stream.text.stop_words.data_files import STOP_WORDS

__all__ = ["STOP_WORDS", "Encoder", "Lexicon"]

_MODULES = {"STOP_WORDS": "stop_words.data_files", "Encoder": "encoder", "Lexicon": "lexicon"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `markup` loads without Numba and reads no data file.
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
