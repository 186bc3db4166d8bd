"""Remote storage, through fsspec. Exceptions of storage libraries are translated to `OSError`."""

import contextlib
import errno
import glob
import io
from collections.abc import Iterator
from typing import Any

from nid_stream.errors import NidStreamError, sanitize_text
from nid_stream.utils.optional_imports import import_optional
from nid_stream.utils.redaction import redact_urls


def is_remote(path: str) -> bool:
    """Return whether `path` is a URL, which fsspec opens."""
    return "://" in path


@contextlib.contextmanager
def _translate_storage_errors() -> Iterator[None]:
    """Re-raise any exception as `OSError`. For example, s3fs propagates botocore's errors."""
    try:
        yield
    except Exception as error:
        code = errno.ENOENT if isinstance(error, FileNotFoundError) else errno.EIO
        message = sanitize_text(redact_urls(str(error) or type(error).__name__), 200)
        raise OSError(code, message) from None


class RemoteFile(io.RawIOBase):
    """An object in remote storage, open for reading."""

    def __init__(self, address: str) -> None:
        storage, path = _resolve_storage(address)
        with _translate_storage_errors():
            self._file = storage.open(path, "rb", block_size=1 << 20)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        with _translate_storage_errors():
            self._file.seek(offset, whence)
            return int(self._file.tell())

    def read(self, size: int = -1) -> bytes:
        with _translate_storage_errors():
            return bytes(self._file.read(size))

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self._file.close()
        super().close()


def list_remote_files(address: str) -> tuple[str, list[tuple[str, str, int, float]]]:
    """Return the path in `address`, and the (URL, path, size, version) of each of its files.

    The version changes with the file. It is not positive, so as an mtime it is in the past.
    """
    storage, storage_path = _resolve_storage(address)
    with _translate_storage_errors():
        storage.invalidate_cache()
        metadata_by_path = (
            storage.glob(storage_path, detail=True)
            if glob.has_magic(storage_path)
            else _find_files(storage, storage_path)
        )
    # The address keeps any host and credentials, which the storage's own paths lack.
    url_prefix, matched_path, _ = address.rpartition(storage_path.rstrip("/"))
    return storage_path, [
        (
            url_prefix + path if matched_path else storage.unstrip_protocol(path),
            path,
            *_get_size_and_version(metadata),
        )
        for path, metadata in sorted(metadata_by_path.items())
        if metadata["type"] == "file"
    ]


def _find_files(storage: Any, path: str) -> Any:
    # S3 permits reading an object without permission to list its bucket.
    with contextlib.suppress(FileNotFoundError, PermissionError):
        if (metadata := storage.info(path))["type"] == "file":
            return {path: metadata}
    return storage.find(path, detail=True)


def _resolve_storage(address: str) -> tuple[Any, str]:
    # Report only the scheme: `address` may be a misplaced --notify URL, with secrets anywhere.
    name = f"the {sanitize_text(address.partition('://')[0])}:// source"
    fsspec = import_optional("fsspec", name)
    try:
        with _translate_storage_errors():
            storage, storage_path = fsspec.url_to_fs(address)
    except OSError as error:
        raise NidStreamError(f"cannot read {name} ({error.strerror})") from None
    return storage, storage_path


def _get_size_and_version(metadata: dict[str, Any]) -> tuple[int, float]:
    keys = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")
    return metadata["size"], -abs(hash(str([metadata.get(key) for key in keys])))
