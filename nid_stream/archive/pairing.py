"""Record which checkpoints an archive belongs to, and refuse one that does not match.

Each checkpoint has a random token, which also tells apart two timelines that reach the same
generation. The archive lists the token of every checkpoint that it can be rolled back to, and
commits it before the checkpoint takes effect. Checkpoints before format 4 have the token None.
"""

import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from nid_stream.archive import schema
from nid_stream.archive.database import encode_json
from nid_stream.errors import NidStreamError


class ArchiveMismatchError(NidStreamError):
    """The archive was not saved together with the other files of its state directory."""


class PublishedState(NamedTuple):
    """A state's id, and the versions that its files other than the archive record."""

    state_id: str
    journal_version: int
    """The highest version in history.jsonl and events.jsonl."""
    announced_version: int
    """The version in latest.json."""
    stored_version: int
    """The highest version issued."""


def _read_tokens(database: sqlite3.Connection) -> dict[int, str | None]:
    return dict(orjson.loads(schema.get_metadata(database, "checkpoints", "[]")))


def _write_tokens(database: sqlite3.Connection, tokens: Mapping[int, str | None]) -> None:
    schema.set_metadata(database, "checkpoints", encode_json(sorted(tokens.items())))


def add_token(database: sqlite3.Connection, generation: int, token: str | None) -> None:
    """Record `token` for the checkpoint of `generation`, and delete those of later generations."""
    tokens = {key: value for key, value in _read_tokens(database).items() if key < generation}
    _write_tokens(database, tokens | {generation: token})
    database.execute("DELETE FROM facts WHERE name = 'is_unpaired'")


def prune_tokens(database: sqlite3.Connection, oldest_generation: int) -> None:
    """Delete the tokens of the checkpoints before `oldest_generation`."""
    tokens = _read_tokens(database).items()
    _write_tokens(database, {key: value for key, value in tokens if key >= oldest_generation})


def mark_unpaired(database: sqlite3.Connection) -> None:
    """Let a newly created archive match any checkpoint, until `add_token` is called."""
    schema.set_metadata(database, "is_unpaired", True)


def is_unpaired(database: sqlite3.Connection) -> bool:
    """Return whether `mark_unpaired` is in effect."""
    return bool(schema.get_metadata(database, "is_unpaired"))


def pair_archive(database: sqlite3.Connection, published: PublishedState) -> None:
    """Record that the archive belongs to the state that `published` describes."""
    schema.set_metadata(database, "state_id", published.state_id)
    version = max(schema.get_metadata(database, "version"), published.announced_version)
    schema.set_metadata(database, "version", version)


def validate_pair(
    database: sqlite3.Connection | None,
    path: Path,
    checkpoint: Mapping[str, Any] | None,
    published: PublishedState,
) -> None:
    """Raise `ArchiveMismatchError` unless the archive at `path` matches the other files.

    `checkpoint` is the result of `begin_checkpoint`. `database` is None if it has no tables.
    """
    if database is not None and is_unpaired(database):
        return
    if database is None or not schema.get_metadata(database, "is_filled"):
        mismatch = "is empty, so it lacks all articles of this state" if checkpoint else None
    else:
        mismatch = _compare_checkpoint(database, checkpoint, published.state_id)
        mismatch = mismatch or _compare_versions(database, published)
    if mismatch:
        raise ArchiveMismatchError(
            f"{path} {mismatch}: restore the whole directory from a copy that `nid-stream backup` "
            f"wrote, or delete {path.name} and its -wal and -shm files to continue without the "
            "earlier articles"
        )


def _compare_checkpoint(
    database: sqlite3.Connection, checkpoint: Mapping[str, Any] | None, state_id: str
) -> str | None:
    archive_state_id = schema.get_metadata(database, "state_id", state_id)
    if archive_state_id != state_id:
        return f"has the articles of state {archive_state_id}, and not those of state {state_id}"
    tokens = _read_tokens(database)
    generation, token = (checkpoint["generation"], checkpoint["token"]) if checkpoint else (0, None)
    if token is None and (not tokens or None in tokens.values()):
        return None
    if generation > max(tokens, default=0):
        return (
            f"is older than the checkpoint, and lacks the articles read after generation "
            f"{max(tokens, default=0)} of {generation}"
        )
    if generation < min(tokens):
        return (
            f"is newer than the checkpoint of generation {generation}, and cannot be rolled back "
            f"beyond generation {min(tokens)}"
        )
    if tokens.get(generation) != token:
        return f"is from another copy of this state, and lacks its generation {generation}"
    return None


def _compare_versions(database: sqlite3.Connection, published: PublishedState) -> str | None:
    version, min_version = schema.get_metadata(database, "version"), published.journal_version
    # Until `pair_archive`, an archive that was filled from the journals has only their version.
    if schema.get_metadata(database, "state_id"):
        min_version = max(min_version, published.announced_version)
    if version < min_version:
        return f"ends at version {version}, and lacks what was published up to {min_version}"
    if version > published.stored_version:
        return f"has version {version}, but the snapshots end at {published.stored_version}"
    return None
