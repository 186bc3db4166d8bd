"""Read the members of zip and tar archives."""

import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, cast

from nid_stream.errors import NidStreamError
from nid_stream.records.fields.limits import check_compression_ratio
from nid_stream.sources.formats.file_names import has_supported_suffix, is_auxiliary_file
from nid_stream.sources.formats.input_stream import InputStream, translate_read_error

ArchiveMember = tuple[str, IO[bytes]]


def open_zip(file: IO[bytes], name: str) -> zipfile.ZipFile:
    """Open a zip file and reject a decompression bomb. `zipfile` enforces declared member sizes."""
    try:
        archive = zipfile.ZipFile(file)
    except (NotImplementedError, ValueError) as error:
        raise translate_read_error(name, error) from None
    decompressed_size = sum(entry.file_size for entry in archive.infolist())
    check_compression_ratio(name, file.seek(0, 2), decompressed_size)
    return archive


def iter_zip_members(archive: zipfile.ZipFile, name: str) -> Iterator[ArchiveMember]:
    """Yield the name and stream of each data file in the zip file `name`."""
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        raise NidStreamError(f"{name} is an office document: save it as .xlsx, .docx, CSV or text")
    for entry in archive.infolist():
        if entry.filename and not entry.is_dir() and _is_data_member(entry.filename):
            with open_zip_member(archive, entry, name) as member:
                yield entry.filename, member


def open_zip_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo | str, name: str) -> IO[bytes]:
    """Open `entry` in the zip file `name`."""
    try:
        return archive.open(entry)
    except RuntimeError:
        raise NidStreamError(
            f"{name} is encrypted or uses an unsupported compression method: unpack it"
        ) from None
    except ValueError as error:
        raise translate_read_error(name, error) from None


def iter_tar_members(stream: InputStream) -> Iterator[ArchiveMember]:
    """Yield the name and stream of each data file in a tar archive."""
    with tarfile.open(fileobj=cast("IO[bytes]", stream), mode="r|", bufsize=1 << 16) as archive:
        for entry in archive:
            is_data_file = entry.isfile() and not entry.issparse() and _is_data_member(entry.name)
            if is_data_file and (member := archive.extractfile(entry)):
                yield entry.name, member
        # `tarfile` treats end of file as the end-of-archive block, so check for truncation.
        if stream.offset < archive.offset + tarfile.BLOCKSIZE:
            raise NidStreamError(f"{stream.name} is truncated: the end-of-archive block is missing")


def _is_data_member(path: str) -> bool:
    return has_supported_suffix(path) and not any(map(is_auxiliary_file, PurePosixPath(path).parts))
