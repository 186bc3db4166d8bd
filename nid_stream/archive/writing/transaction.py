"""Write to the archive on a background thread, concurrently with learning."""

import collections
import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from nid_stream.archive.database import translate_sqlite_errors

_MAX_QUEUED_STEPS = 64


class Transaction:
    """Runs steps in order. Readers see none until `commit`, which starts the next transaction.

    An error such as a full disk rolls back the whole transaction. The steps are therefore retained
    and `commit` replays them, so each must depend only on its arguments and the database.
    """

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database, self._path = database, path
        self._executor = ThreadPoolExecutor(1, "nid-stream-archive")
        self._futures: collections.deque[Future[None]] = collections.deque()
        self._steps: list[Callable[[], None]] = []
        self.has_failed = False

    def add_step(self, step: Callable[..., None], *arguments: Any) -> None:
        """Queue `step(database, *arguments)`. Block only beyond `_MAX_QUEUED_STEPS`."""
        self._futures.append(self._executor.submit(self._try_step, step, arguments))
        self._wait_for_queue(_MAX_QUEUED_STEPS)

    def begin_commit(self) -> None:
        """Queue a commit without waiting. A later `commit` retries it if it failed."""
        self._futures.append(self._executor.submit(self._try_commit))

    def commit(self) -> None:
        """Make the steps durable, or raise `OSError` and retain them for a retry."""
        self._wait_for_queue(0)
        with translate_sqlite_errors(self._path):
            self._commit()
        self._futures.append(self._executor.submit(self._checkpoint_wal))

    def compact(self) -> None:
        """Commit and VACUUM, which removes free pages and remnants of deleted rows."""
        self.commit()
        self._wait_for_queue(0)
        with translate_sqlite_errors(self._path):
            self._database.execute("VACUUM")

    def close(self) -> None:
        """Close the connection, discarding uncommitted steps."""
        self._executor.shutdown(cancel_futures=True)
        self._database.close()

    def _wait_for_queue(self, max_queued: int) -> None:
        while len(self._futures) > max_queued:
            self._futures.popleft().result()

    def _try_step(self, step: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        self._steps.append(lambda: step(self._database, *arguments))
        if not self.has_failed:
            with contextlib.suppress(sqlite3.DatabaseError), self._roll_back_on_error():
                self._run_step(self._steps[-1])

    def _try_commit(self) -> None:
        with contextlib.suppress(sqlite3.DatabaseError):
            self._commit()

    def _commit(self) -> None:
        with self._roll_back_on_error():
            for step in self._steps if self.has_failed else ():
                self._run_step(step)
            self._database.commit()
        self._steps, self.has_failed = [], False

    def _run_step(self, step: Callable[[], None]) -> None:
        if not self._database.in_transaction:
            self._database.execute("BEGIN IMMEDIATE")
        step()

    @contextlib.contextmanager
    def _roll_back_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.has_failed = True
            self._database.rollback()
            raise

    def _checkpoint_wal(self) -> None:
        """Checkpoint the write-ahead log, as far as possible without waiting for readers."""
        with contextlib.suppress(sqlite3.OperationalError):  # The next commit tries again.
            self._database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
