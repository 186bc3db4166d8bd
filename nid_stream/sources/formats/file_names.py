"""Classify files by name and extension."""

import re
from pathlib import PurePath

FORMAT_BY_SUFFIX = {
    suffix: format_name
    for format_name, suffixes in {
        "jsonl": "jsonl ndjson jl ldjson jsonlines",
        "json": "json",
        "csv": "csv tsv tab psv",
        "parquet": "parquet parq pq",
        "zip": "zip xlsx xlsm docx",
        "tar": "tar tgz",
        "feed": "rss atom rdf xml",
        "text": "txt text md log html htm rtf trec ldac",
    }.items()
    for suffix in suffixes.split()
}
_COMPRESSION_SUFFIX = re.compile(r"\.(?:gz|gzip|bz2|xz|zst|zstd)$", re.IGNORECASE)
_COMPRESSION_OR_ROTATION_SUFFIX = re.compile(
    r"(?:\.(?:gz|gzip|bz2|xz|zst|zstd|old)|[._-]\d[\d_T:-]*)+$", re.IGNORECASE
)
_AUXILIARY_FILE_NAME = re.compile(
    r"[._]|~\$|(?:readme|license|licence|changelog)(?:\.\w+)?$", re.IGNORECASE
)


def get_format_suffix(name: str) -> str:
    """Return the lowercase extension of `name`, ignoring compression and log rotation suffixes.

    >>> get_format_suffix("News.JSONL.2.gz")
    'jsonl'
    """
    return PurePath(_COMPRESSION_OR_ROTATION_SUFFIX.sub("", name[-200:])).suffix[1:].lower()


def is_auxiliary_file(name: str) -> bool:
    """Return whether `name` is a non-data file or directory, such as a README or a hidden file."""
    return bool(_AUXILIARY_FILE_NAME.match(name))


def has_supported_suffix(name: str) -> bool:
    """Return whether `name` has the extension of a supported format, or no extension."""
    return get_format_suffix(name) in FORMAT_BY_SUFFIX or not get_format_suffix(name)


def strip_compression_suffix(path: str) -> str:
    """Return `path` without a compression suffix such as ".gz"."""
    return _COMPRESSION_SUFFIX.sub("", path)
