"""The decompressed byte stream of one input."""

import bz2
import codecs
import contextlib
import io
import lzma
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from typing import IO, Any, cast

from isal import igzip, isal_zlib

from nid_stream.errors import NidStreamError, sanitize_text
from nid_stream.records.fields.limits import check_compression_ratio
from nid_stream.records.fields.mapping import describe_decode_error

READ_BLOCK_BYTES = 1 << 20

_DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b": igzip.open,
    rb"BZh[1-9](?:1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
READ_ERRORS: tuple[type[Exception], ...] = (
    OSError,
    EOFError,
    lzma.LZMAError,
    zlib.error,
    cast("type[Exception]", isal_zlib.error),
    zstd.ZstdError,
    tarfile.TarError,
    zipfile.BadZipFile,
)
"""Exceptions that libraries raise for a truncated, corrupt or unreadable file."""


class StorageError(NidStreamError):
    """An I/O error. Unlike an error in the file's content, it may be transient."""


class _PrefixedStream(io.RawIOBase):
    """Reads the already consumed `prefix` and then `stream`, and counts the bytes read."""

    def __init__(self, prefix: bytes, stream: IO[bytes]) -> None:
        self.bytes_read = 0
        self._prefix = io.BytesIO(prefix)
        self._read = getattr(stream, "read1", stream.read)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data = self._prefix.read(size) or self._read(size)
        self.bytes_read += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class InputStream:
    """Reads `file` from its start. Compression is detected by magic bytes, not by file name.

    UTF-16 and UTF-32 are transcoded to UTF-8, so that readers can split lines before decoding.
    Offsets count output bytes. For a pipe, `is_ready` returns whether more data is available.
    """

    def __init__(
        self,
        file: IO[bytes],
        name: str,
        encoding: str | None = None,
        seekable: bool = False,
        is_ready: Callable[[], bool] | None = None,
    ) -> None:
        self.name = name
        self.offset = 0
        self.stop_offset: int | None = None
        """The offset at which `read` reports end of input."""
        self.has_next_shard = False
        """Whether another reader handles the data after `stop_offset`."""
        self.is_complete = True
        """Whether the input is complete, so that the last line needs no line break."""
        self.may_grow = False
        """Whether a later run can resume from a partially written last record."""
        self.expects_line_breaks = False
        """Whether the writer terminates every line, so that an unterminated line is truncated."""
        self.partial_record_location: str | None = None
        """The location of a partially written record that a reader has deferred."""
        self.is_pipe = is_ready is not None
        self._file = file
        self._decoder: codecs.IncrementalDecoder | None = None
        self._decompressed_size = 0
        self._error: NidStreamError | None = None
        try:
            prefix = file.read(10)
        except READ_ERRORS as error:
            raise translate_read_error(name, error) from None
        self._stream: Any = _PrefixedStream(prefix, file)
        self._raw_stream = self._stream
        for magic, decompress in _DECOMPRESSORS.items():
            if re.match(magic, prefix):
                self._stream = decompress(self._raw_stream)
        self._buffer = b""
        self.head = self._read_head(is_ready)
        """The first block, used for format detection."""
        bom_encoding = next(
            (name for bom, name in _BYTE_ORDER_MARKS.items() if self.head.startswith(bom)), None
        )
        self.declared_encoding = bom_encoding or encoding
        """The encoding from the byte-order mark or the user's option, if any."""
        if self.declared_encoding and self.declared_encoding.startswith(("utf-16", "utf-32")):
            self._decoder = codecs.getincrementaldecoder(self.declared_encoding)()
            self.head, self.declared_encoding = self._transcode_block(self.head), "utf-8"
        self._buffer = self.head
        self.has_file_offsets = seekable and self._stream is self._raw_stream and not self._decoder
        """Whether stream offsets equal offsets in a seekable file."""

    def read(self, size: int = READ_BLOCK_BYTES) -> bytes:
        """Return up to `size` bytes without waiting for all of them, or b"" at end of input."""
        if self.stop_offset is not None:
            size = max(0, min(size, self.stop_offset - self.offset))
        while size and not self._buffer and (block := self._read_block()):
            self._buffer = self._transcode_block(block)
        data, self._buffer = self._buffer[:size], self._buffer[size:]
        self.offset += len(data)
        return data

    def advance_to(self, offset: int) -> Iterator[None]:
        """Seek forward to `offset`. If that requires reading, yield after each block."""
        if self.has_file_offsets and offset > self.offset + len(self._buffer):
            self._file.seek(offset)
            self.offset, self._buffer = offset, b""
        while self.offset < offset and self.read(min(READ_BLOCK_BYTES, offset - self.offset)):
            yield

    @contextlib.contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Provide the content as a seekable file, copying it to a temporary file if necessary."""
        if self.has_file_offsets:
            self._file.seek(0)
            yield self._file
            return
        with tempfile.TemporaryFile() as temporary_file:
            temporary_file.writelines(iter(self.read, b""))
            temporary_file.seek(0)
            yield temporary_file

    def _read_head(self, is_ready: Callable[[], bool] | None) -> bytes:
        """Read the first block. For a pipe, stop after a line if no more data is available."""
        head = bytearray()
        try:
            while len(head) < READ_BLOCK_BYTES and (block := self._read_block()):
                head += block
                if is_ready and b"\n" in head and not head.isspace() and not is_ready():
                    break
        except NidStreamError as error:
            if not head or isinstance(error, StorageError):
                raise
        return bytes(head)

    def _read_block(self) -> bytes:
        if self._error:
            raise self._error
        try:
            block = getattr(self._stream, "read1", self._stream.read)(READ_BLOCK_BYTES)
        except READ_ERRORS as error:
            self._error = translate_read_error(self.name, error)
            raise self._error from None
        self._decompressed_size += len(block)
        check_compression_ratio(self.name, self._raw_stream.bytes_read, self._decompressed_size)
        return bytes(block)

    def _transcode_block(self, block: bytes) -> bytes:
        try:
            return self._decoder.decode(block).encode() if self._decoder else block
        except UnicodeError as error:
            encoding = getattr(error, "encoding", "utf-16")
            raise NidStreamError(f"{self.name}: {describe_decode_error(encoding)}") from None


def translate_read_error(name: str, error: Exception) -> NidStreamError:
    """Convert a system or library `error` from reading `name` to a `NidStreamError`."""
    if isinstance(error, zipfile.BadZipFile) and isinstance(error.__context__, OSError):
        error = error.__context__  # `zipfile` reports a failed read as "not a zip file".
    if isinstance(error, OSError) and error.strerror:
        return StorageError(f"cannot read {name}: {error.strerror}")
    return NidStreamError(f"{name} is truncated or damaged ({sanitize_text(error, 120)})")
