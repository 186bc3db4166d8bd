"""Validate the saved state of an encoder or a lexicon."""

import numpy as np

from nid_stream.persistence.validation import StateNode
from nid_stream.text.filters.boilerplate import BoilerplateFilter
from nid_stream.text.filters.duplicates import RING_CAPACITY, DuplicateFilter
from nid_stream.text.phrases import PhraseCounter
from nid_stream.text.stop_words.languages import MULTIPLE_LANGUAGES, LanguageDetector
from nid_stream.text.stop_words.lists import LANGUAGES
from nid_stream.text.tokens.tokenizing import EDITION


def validate_lexicon(lexicon: StateNode, is_learning: bool = False) -> int:
    """Validate the state that tokenisation needs. Return the vocabulary size."""
    lexicon["reader"]["edition"].check_count(EDITION)
    lexicon["reader"]["stop_words"].check_list(item_type=str)
    for name, table_set in (
        ("languages", LanguageDetector()),
        ("boilerplate", BoilerplateFilter(is_learning)),
    ):
        for table_name, empty_table in table_set.get_tables().items():
            _validate_packed_table(lexicon[name][table_name], empty_table)
    if word_languages := lexicon["languages"]["homes"]:
        languages = word_languages["values"].value & 0xFF
        is_valid = (languages < len(LANGUAGES)) | (languages == MULTIPLE_LANGUAGES)
        word_languages.require(is_valid.all(), "names an unknown language")
    return lexicon["words"].check_list(item_type=str)


def validate_encoder(encoder: StateNode) -> int:
    """Validate a lexicon and the encoder's learning state. Return the vocabulary size."""
    n_words = validate_lexicon(encoder, is_learning=True)
    encoder["max_words"].check_count()
    encoder["counted"].check_array(np.uint8, _compute_byte_count(n_words))

    duplicates = encoder["duplicates"]
    row_count = min(duplicates["count"].check_count(), RING_CAPACITY)
    duplicates["exact"].check_array(np.int64, row_count)
    sketch_count = np.count_nonzero(duplicates["sketched"].check_array(bool, row_count))
    sketch_width = DuplicateFilter().sketches.shape[1]
    duplicates["sketches"].check_array(np.uint16, int(sketch_count), sketch_width)

    phrases = encoder["phrases"]
    _validate_packed_table(phrases["table"], PhraseCounter().table)
    phrases["uses"].check_array(np.int32, n_words)
    phrases["clock"].check_count()
    return n_words


def _validate_packed_table(packed: StateNode, empty_table: np.ndarray) -> None:
    if packed:
        bitmap = packed["used"].check_array(np.uint8, _compute_byte_count(empty_table.size))
        value_count = int(np.count_nonzero(np.unpackbits(bitmap)[: empty_table.size]))
        packed["values"].check_finite_array(empty_table.dtype, value_count)


def _compute_byte_count(bit_count: int) -> int:
    return -(-bit_count // 8)
