"""Limits on the size and nesting depth of input. Each is far above what real news data needs."""

from nid_stream.errors import NidStreamError

MAX_RECORD_BYTES = 16 << 20
"""Maximum size of one line, row, feed item or message."""
MAX_JSON_OBJECT_CHARS = 64 << 20
"""Maximum length of a JSON object that is parsed in one call. A larger one is streamed."""
MAX_DOCUMENT_BYTES = 256 << 20
"""Maximum size of an HTML or RTF export, which is converted in memory."""
MAX_FEED_BYTES = 32 << 20
"""Maximum decompressed size of a feed response."""
MAX_NESTING_DEPTH = 64
"""Maximum depth of nested JSON objects."""
MAX_COMPRESSION_RATIO = 500
"""Maximum ratio of decompressed to compressed size, enforced above `RATIO_EXEMPT_BYTES`."""
RATIO_EXEMPT_BYTES = 256 << 20

TOO_LARGE_MESSAGE = f"the record is over the limit of {MAX_RECORD_BYTES >> 20} MiB"
TOO_DEEP_MESSAGE = f"the JSON is nested deeper than the limit of {MAX_NESTING_DEPTH} levels"


def check_compression_ratio(input_name: str, compressed_size: int, decompressed_size: int) -> None:
    """Raise `NidStreamError` if the sizes, in bytes, indicate a decompression bomb."""
    if decompressed_size > max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * compressed_size):
        raise NidStreamError(
            f"{input_name} expands to over {MAX_COMPRESSION_RATIO} times its size, "
            "which exceeds the limit; if the file is trusted, decompress it first"
        )
