"""Read the bag-of-words formats LDA-C and UCI, and their vocabulary files.

An LDA-C line has the number of distinct words, then `word_id:count` pairs. A UCI file has three
header lines, then one `document_id word_id count` triple per line.
"""

import io
import itertools
import re
from collections.abc import Iterator

from nid_stream.errors import NidStreamError
from nid_stream.records.fields.limits import MAX_RECORD_BYTES, TOO_LARGE_MESSAGE
from nid_stream.records.fields.mapping import FieldMapper, InvalidRecordError
from nid_stream.records.record import Record
from nid_stream.sources.base import Item, create_rejected
from nid_stream.sources.formats.chunks import Chunk, Cursor
from nid_stream.sources.formats.file_names import strip_compression_suffix
from nid_stream.sources.formats.input_stream import InputStream
from nid_stream.sources.formats.lines import (
    LINE_BREAKS,
    LineBlock,
    defer_partial_record,
    is_last_line_pending,
    iter_line_blocks,
)
from nid_stream.sources.formats.plain_text import decode_lines

UCI_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:[ \t]*\d{1,18}[ \t]*(?:\r\n|\r|\n)){3}(?=\s*\d+[ \t]+\d+[ \t]+\d)"
)
_LDAC_LINE = re.compile(rb"\s*+(\d{1,9}+)((?:\s++\d{1,9}+:\d{1,18}+(?:\.\d*+)?)*+)\s*+")


def is_ldac(head: bytes) -> bool:
    """Return whether the first lines are LDA-C documents with the declared number of pairs."""
    lines = [line for line in head[: 1 << 18].splitlines()[:6] if line.strip()]
    lines = lines[:-1] or lines  # The last line may be truncated.
    return all(map(_is_ldac_line, lines)) and any(b":" in line for line in lines)


def read_ldac(stream: InputStream, vocabulary: list[str], start: Cursor) -> Iterator[Chunk]:
    """Yield chunks of LDA-C documents from `start`, as word counts."""
    for block in iter_line_blocks(stream, start):
        if isinstance(block, Chunk):
            yield block
            continue
        items: list[Item] = []
        end_lines = []
        for index, line in enumerate(block.lines):
            is_truncated = not line.endswith(LINE_BREAKS) and (
                is_last_line_pending(block, stream) or not _is_ldac_line(line)
            )
            if line.isspace() or (is_truncated and defer_partial_record(block, index, stream)):
                continue
            try:
                items.append(Record(_parse_ldac_line(line, vocabulary)))
            except InvalidRecordError as error:
                items.append(block.reject_line(index, error))
            end_lines.append(index + 1)
        yield block.build_chunk(items, end_lines)


def _is_ldac_line(line: bytes) -> bool:
    match = _LDAC_LINE.fullmatch(line)
    return match is not None and int(match[1]) == line.count(b":")


def _parse_ldac_line(line: bytes, vocabulary: list[str]) -> dict[str, float]:
    if not _is_ldac_line(line):
        raise InvalidRecordError("it is not a number of words followed by as many word:count pairs")
    tokens = line.replace(b":", b" ").split()
    counts: dict[str, float] = {}
    for word_id, count in zip(map(int, tokens[1::2]), tokens[2::2], strict=True):
        if word_id >= len(vocabulary):
            raise InvalidRecordError("it has a word that is not in the vocabulary")
        counts[vocabulary[word_id]] = counts.get(vocabulary[word_id], 0.0) + float(count)
    return counts


def read_uci(stream: InputStream, vocabulary: list[str], start: Cursor) -> Iterator[Chunk]:
    """Yield chunks of UCI documents from `start`, as word counts."""
    header = UCI_HEADER.match(stream.head)
    if not header:
        raise NidStreamError(f"{stream.name} does not start with a UCI bag-of-words header")
    if len(vocabulary) < (declared_count := int(header[0].split()[-2])):
        raise NidStreamError(
            f"the vocabulary of {stream.name} is truncated: "
            f"it has {len(vocabulary):,} of the {declared_count:,} words that the header states"
        )
    for block in iter_line_blocks(stream, start if start.offset else Cursor(header.end(), 3)):
        if isinstance(block, Chunk):
            yield block
        elif not is_last_line_pending(block, stream):
            # Check before yielding the last document, which may be incomplete.
            if (
                block.is_last
                and stream.is_complete
                and not stream.has_next_shard
                and block.line_offset is not None
            ):
                check_uci_length(stream, block.line_offset + len(_find_nonblank_lines(block)))
            yield _parse_uci_block(block, vocabulary, stream)


def check_uci_length(stream: InputStream, line_count: int) -> None:
    """Raise if a file of `line_count` lines has fewer counts than its header declares."""
    header = UCI_HEADER.match(stream.head)
    if header and line_count - 3 < (declared_count := int(header[0].split()[-1])):
        raise NidStreamError(
            f"{stream.name} is truncated: "
            f"it has {line_count - 3:,} of the {declared_count:,} counts that its header states"
        )


def _parse_uci_block(block: LineBlock, vocabulary: list[str], stream: InputStream) -> Chunk:
    import numpy as np

    data = b"".join(block.lines)
    if not data.strip():
        return block.build_chunk([], [])
    try:
        table = np.loadtxt(io.StringIO(data.decode("ascii"), None), ndmin=2, comments=None)
        document_ids, word_ids, counts = table.T
    except ValueError:
        match_valid_line = re.compile(rb"\s*(?:\d+\s+\d+\s+\d+(?:\.\d*)?\s*)?").fullmatch
        index = next(
            (index for index, line in enumerate(block.lines) if not match_valid_line(line)), 0
        )
        raise NidStreamError(f"{block.format_location(index)}: it is not three numbers") from None
    id_differences = np.diff(document_ids)
    document_bounds = [0, *(np.flatnonzero(id_differences) + 1).tolist()]
    if block.is_last and stream.is_complete:
        document_bounds.append(len(table))
    line_numbers = (
        range(1, len(table) + 1) if len(table) == len(block.lines) else _find_nonblank_lines(block)
    )
    if (id_differences < 0).any():
        location = block.format_location(line_numbers[int(np.argmax(id_differences < 0)) + 1] - 1)
        raise NidStreamError(f"{location}: the counts must be sorted by document, the first number")
    is_valid_word = (word_ids >= 1) & (word_ids <= len(vocabulary))
    cumulative_errors = np.cumulative_sum(
        ~(is_valid_word & (counts >= 0) & (counts < 1e30)), include_initial=True
    )
    word_indices = np.where(is_valid_word, word_ids - 1, 0).astype(int).tolist()
    words = list(map(vocabulary.__getitem__, word_indices))
    count_values = counts.tolist()
    items: list[Item] = []
    for start, end in itertools.pairwise(document_bounds):
        if cumulative_errors[end] > cumulative_errors[start]:
            reason = "it has a negative count, or a word that is not in the vocabulary"
            items.append(create_rejected(block.format_location(line_numbers[start] - 1), reason))
            continue
        word_counts = dict(zip(words[start:end], count_values[start:end], strict=True))
        if len(word_counts) < end - start:
            word_counts = dict.fromkeys(word_counts, 0.0)
            for word, count in zip(words[start:end], count_values[start:end], strict=True):
                word_counts[word] += count
        items.append(Record(word_counts, id=f"{document_ids[start]:.0f}"))
    end_lines = [line_numbers[end - 1] for end in document_bounds[1:]]
    block.unconsumed_count = len(block.lines) - (end_lines[-1] if end_lines else 0)
    if not end_lines and len(data) > MAX_RECORD_BYTES:
        raise NidStreamError(f"{block.format_location(0)}: {TOO_LARGE_MESSAGE}")
    return block.build_chunk(items, end_lines)


def _find_nonblank_lines(block: LineBlock) -> list[int]:
    return [line_number for line_number, line in enumerate(block.lines, 1) if not line.isspace()]


def list_vocabulary_paths(path: str) -> list[str]:
    """Return candidate vocabulary paths for the bag-of-words file `path`, in priority order."""
    uncompressed_path = strip_compression_suffix(path)
    uci_path = re.sub(r"docword(?=[^/\\]*$)", "vocab", uncompressed_path)
    stem = re.sub(r"\.[^./\\]*$", "", uncompressed_path)
    directory = re.sub(r"[^/\\]*$", "", uncompressed_path)
    ldac_paths = [f"{stem}.vocab", f"{stem}.tokens", f"{directory}vocab.txt"]
    candidates = (
        [uci_path, f"{uncompressed_path}.vocab"]
        if uci_path != uncompressed_path
        else [f"{uncompressed_path}.vocab", *ldac_paths]
    )
    return [
        candidate + suffix
        for candidate in candidates
        for suffix in ("", ".gz", ".bz2", ".xz", ".zst")
    ]


def read_vocabulary(stream: InputStream, field_mapper: FieldMapper) -> list[str]:
    """Return the words of a vocabulary file, in line order."""
    words = []
    for block in iter_line_blocks(stream, Cursor()):
        if isinstance(block, LineBlock):
            words += [line.strip() for line in decode_lines(block, stream, field_mapper)]
    return words
