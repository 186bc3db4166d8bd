"""Open the archive's SQLite file, translate its errors and run multi-row statements."""

import contextlib
import errno
import itertools
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson

from nid_stream.archive import schema
from nid_stream.errors import DamagedFileError, NidStreamError

_STATEMENT_ROW_COUNTS = (1000, 250, 50, 10, 1)
_MIN_SQLITE_VERSION = (3, 34)
_UNLOCKED_VFS = "win32-none" if os.name == "nt" else "unix-none"
_FILE_ERROR_CODES = (
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
)


def _check_sqlite_version() -> None:
    if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION:
        min_version = ".".join(map(str, _MIN_SQLITE_VERSION))
        raise NidStreamError(
            f"the archive needs SQLite {min_version} or later, and this Python uses "
            f"{sqlite3.sqlite_version}: install a Python with a newer SQLite"
        )


@contextlib.contextmanager
def translate_sqlite_errors(path: Path) -> Iterator[None]:
    """Re-raise corruption as `DamagedFileError`, and other operational errors as `OSError`."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise DamagedFileError(
                f"{path} is damaged: restore it from a backup, or delete it to continue without "
                "the earlier articles"
            ) from error
        if isinstance(error, sqlite3.OperationalError):
            raise OSError(errno.EIO, str(error), str(path)) from error
        raise


def _has_tables(database: sqlite3.Connection, path: Path) -> bool:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > schema.VERSION:
        raise NidStreamError(f"{path} was written by a later release: upgrade nid-stream")
    return bool(version)


def open_for_writing(path: Path) -> sqlite3.Connection:
    """Open or create (with mode 0600) the archive, for use by one thread at a time."""
    _check_sqlite_version()
    if not path.exists():
        path.touch(0o600)
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    database.executescript(
        """
        PRAGMA page_size = 8192;
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        PRAGMA wal_autocheckpoint = 0;
        PRAGMA journal_size_limit = 16000000;
        PRAGMA cache_size = -32000;
        PRAGMA temp_store = MEMORY;
        PRAGMA secure_delete = FAST;
        CREATE TEMP TABLE unindexed(key INTEGER PRIMARY KEY, words);
        """
    )
    if not _has_tables(database, path):
        schema.create_tables(database)
    return database


def open_for_reading(path: Path) -> sqlite3.Connection | None:
    """Open the archive in a read transaction, or return None if it has no tables yet."""
    _check_sqlite_version()
    if not path.exists():
        return None
    # A reader normally creates the -wal file and its index, the -shm file. That fails in a
    # read-only directory or on a full disk. With `readonly_shm`, SQLite builds the index in memory.
    for uri_query in ("mode=ro", "mode=ro&readonly_shm=1"):
        try:
            return _connect_read_only(path, uri_query)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in _FILE_ERROR_CODES:
                raise
            last_error = error
    wal_path, shm_path = Path(f"{path}-wal"), Path(f"{path}-shm")
    for file_path in (path, wal_path, shm_path):
        # Closing a descriptor would release this process's locks, so no file is opened to test it.
        is_readable = os.access(file_path, os.R_OK, effective_ids=os.name == "posix")
        if file_path.exists() and not is_readable:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(file_path))
    # A writer has both files open, so if one is missing there is no writer to lock against.
    if not wal_path.exists():
        return _connect_read_only(path, "immutable=1")
    if not shm_path.exists():
        return _connect_read_only(path, f"mode=ro&vfs={_UNLOCKED_VFS}", "EXCLUSIVE")
    raise last_error


def _connect_read_only(
    path: Path, uri_query: str, locking_mode: str = "NORMAL"
) -> sqlite3.Connection | None:
    with contextlib.ExitStack() as cleanup:
        database = sqlite3.connect(
            f"{path.resolve().as_uri()}?{uri_query}", uri=True, isolation_level=None
        )
        cleanup.callback(database.close)
        database.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        # In EXCLUSIVE mode, SQLite reads the -wal file without a -shm file.
        database.executescript(
            f"PRAGMA locking_mode = {locking_mode}; PRAGMA temp_store = MEMORY; BEGIN"
        )
        if not _has_tables(database, path):
            return None
        cleanup.pop_all()
        return database


def encode_json(value: Any) -> str:
    """Serialize `value`, which may contain NumPy arrays, for SQLite's JSON functions."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def execute_with_rows(
    database: sqlite3.Connection, statement: str, rows: Sequence[Sequence[Any]]
) -> None:
    """Execute `statement`, replacing its `VALUES {}` with the parameters of `rows`.

    `executemany` reacquires the GIL after each row, and so waits for the model's thread. Multi-row
    statements acquire it once each, and their few fixed sizes are compiled once.
    """
    offset = 0
    for row_count in _STATEMENT_ROW_COUNTS:
        while len(rows) - offset >= row_count:
            placeholders = f"({','.join('?' * len(rows[0]))})"
            values = list(itertools.chain.from_iterable(rows[offset : offset + row_count]))
            sql = statement.format(",".join([placeholders] * row_count))
            try:
                database.execute(sql, values)
            except UnicodeEncodeError:
                database.execute(sql, list(map(_replace_surrogates, values)))
            offset += row_count


def _replace_surrogates(value: Any) -> Any:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
