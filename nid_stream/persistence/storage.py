"""The file format of models, snapshots and checkpoints: a zip of a JSON index, arrays and lists.

Nothing is pickled, and the zip's checksums cover every byte that is read back.
"""

import contextlib
import io
import json
import os
import zipfile
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
import orjson
from numpy.lib import format as npy

from nid_stream.errors import DamagedFileError, NidStreamError, sanitize_text
from nid_stream.utils.atomic import open_replacement

FORMAT_VERSION = 4

StateTree = dict[str, Any]
"""Nested dicts with string keys, lists, JSON scalars and numeric arrays. Tuples load as lists."""

_INDEX_MEMBER = "index.json"
_ARRAY_MARKER, _LIST_MARKER = "$array", "$list"
"""A dict is a reference to a zip member if its only key is one of these and its value is a string.

A dict of that form in a tree is moved to a member of its own, so the tree may use any key.
"""
_LITERAL_SUFFIX = ".literal.json"
_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})
_WRITE_CHUNK_BYTES = 2**21
_MAX_COMPRESSION_RATIO = 100
"""Files are written uncompressed, but another tool may have recompressed one."""


class LongList(list[Any]):
    """A list in a tree's dicts that is saved several times as fast as others.

    It may hold no array, and a number in it that is not finite may load as None.
    """


def write_tree(
    path: str | os.PathLike[str],
    kind: str,
    tree: StateTree,
    before_replace: Callable[[], None] = lambda: None,
) -> None:
    """Save `tree` atomically, marked as a `kind` such as "model".

    `before_replace` is called just before the new file replaces `path`, and may raise to cancel.
    """
    arrays: dict[int, tuple[str, np.ndarray]] = {}  # by identity: a shared array is saved once
    lists: dict[str, bytes] = {}

    def encode_numpy_value(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"cannot save a {type(value).__name__}")
        return {_ARRAY_MARKER: arrays.setdefault(id(value), (f"{len(arrays)}.npy", value))[0]}

    envelope = {"format": FORMAT_VERSION, "kind": kind, "tree": _extract_json_members(tree, lists)}
    index = json.dumps(envelope, default=encode_numpy_value)  # orjson would lose any NaN
    with open_replacement(path, before_replace) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in {_INDEX_MEMBER: index.encode(), **lists}.items():
            _add_member(archive, file, name, content)
        for name, array in arrays.values():
            header, rows = io.BytesIO(), np.asarray(array, order="C")
            npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(rows))
            _add_member(
                archive, file, name, header.getvalue(), rows.reshape(-1).view(np.uint8).data
            )


def _is_reference(node: dict[str, Any]) -> bool:
    return len(node) == 1 and isinstance(node.get(_ARRAY_MARKER, node.get(_LIST_MARKER)), str)


def _extract_json_members(node: Any, members: dict[str, bytes]) -> Any:
    """Move each `LongList`, and each dict that looks like a reference, from `node` to `members`.

    Return a copy of `node` with references to them.
    """
    if isinstance(node, LongList):
        with contextlib.suppress(TypeError):  # orjson rejects unpaired surrogates.
            name = f"{len(members)}.json"
            members[name] = orjson.dumps(node, default=tuple, option=orjson.OPT_SERIALIZE_NUMPY)
            return {_LIST_MARKER: name}
    if isinstance(node, dict):
        if _is_reference(node):
            name = f"{len(members)}{_LITERAL_SUFFIX}"
            members[name] = json.dumps(node).encode()
            return {_LIST_MARKER: name}
        return {key: _extract_json_members(value, members) for key, value in node.items()}
    if isinstance(node, list | tuple) and not _SCALAR_TYPES.issuperset(map(type, node)):
        return [_extract_json_members(item, members) for item in node]
    return node


def _add_member(
    archive: zipfile.ZipFile, file: BinaryIO, name: str, *buffers: bytes | memoryview
) -> None:
    """Append a member whose content is the concatenation of `buffers`."""
    info = zipfile.ZipInfo(name)
    info.file_size = sum(map(len, buffers))  # `open` decides from this whether to use ZIP64.
    with archive.open(info, "w") as member:
        for buffer in buffers:
            for start in range(0, len(buffer), _WRITE_CHUNK_BYTES):
                written_bytes = member.write(buffer[start : start + _WRITE_CHUNK_BYTES])
                if written_bytes > _WRITE_CHUNK_BYTES // 4:
                    _start_writeback(file)


def _start_writeback(file: BinaryIO) -> None:
    """Ask the kernel to write back dirty pages of `file`, and to release its clean ones.

    Otherwise, allocating page cache is most of the cost of a save.
    """
    if hasattr(os, "posix_fadvise"):
        with contextlib.suppress(OSError):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_versioned_tree(
    path: str | os.PathLike[str], kind: str, load_arrays: bool = True
) -> tuple[int, StateTree]:
    """Return a file's format version and tree. A checksum failure raises `DamagedFileError`.

    If `load_arrays` is false, arrays and long lists stay unresolved references, which is faster.
    """
    with open(path, "rb") as file, translate_load_errors(path, kind):  # noqa: PTH123
        archive = zipfile.ZipFile(file)
        uncompressed_bytes = sum(member.file_size for member in archive.infolist())
        if uncompressed_bytes > _MAX_COMPRESSION_RATIO * file.seek(0, os.SEEK_END):
            raise ValueError(f"it expands to over {_MAX_COMPRESSION_RATIO} times its size")

        def resolve_reference(node: StateTree) -> Any:
            if not _is_reference(node):
                return node
            if node.get(_LIST_MARKER, "").endswith(_LITERAL_SUFFIX):
                return json.loads(archive.read(node[_LIST_MARKER]))
            if not load_arrays:
                return node
            if _LIST_MARKER in node:
                return orjson.loads(archive.read(node[_LIST_MARKER]))
            return _read_array(archive, node[_ARRAY_MARKER])

        index = json.loads(archive.read(_INDEX_MEMBER), object_hook=resolve_reference)
        version, saved_kind, tree = index["format"], index["kind"], index["tree"]
        if version > FORMAT_VERSION:
            raise NidStreamError(
                f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}: "
                "upgrade nid-stream"
            )
    if saved_kind != kind:
        raise NidStreamError(f"{path} holds a {saved_kind}, not a {kind}")
    return version, tree


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Read the member `name` as a C-contiguous array, as the kernels require."""
    try:
        with archive.open(name) as member:
            array = npy.read_array(member, allow_pickle=False)
            member.read()  # The checksum is tested at the member's end.
    except MemoryError:
        # This raises again, unless the header overstated the size.
        np.empty(archive.getinfo(name).file_size, np.uint8)
        raise ValueError("an array is smaller than it claims") from None
    return np.asarray(array, order="C")


@contextlib.contextmanager
def translate_load_errors(path: str | os.PathLike[str], kind: str) -> Iterator[None]:
    """Raise `DamagedFileError` for any unexpected exception while loading `path`.

    Corrupt content can cause exceptions of any type.
    """
    try:
        yield
    except NidStreamError, MemoryError:
        raise
    except Exception as error:
        raise DamagedFileError(
            f"{path} is damaged or is not a saved {kind}: {sanitize_text(error, 200)}"
        ) from error
