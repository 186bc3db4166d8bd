"""The oldest SQLite that the archive supports."""

import sqlite3
from pathlib import Path

import pytest

from nid_stream.archive import database
from nid_stream.errors import NidStreamError


@pytest.mark.parametrize("open_database", [database.open_for_writing, database.open_for_reading])
def test_an_older_sqlite_is_rejected_with_the_required_version(
    tmp_path, monkeypatch, open_database
):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.31.1")
    with pytest.raises(NidStreamError, match=r"needs SQLite 3\.34 or later.*3\.31\.1"):
        open_database(tmp_path / "archive.sqlite")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("syntax", ["ON CONFLICT DO UPDATE", "RETURNING", "MATERIALIZED", "->>"])
def test_no_statement_uses_syntax_from_after_sqlite_3_34(syntax):
    paths = Path(database.__file__).parent.rglob("*.py")
    assert [path.name for path in paths if syntax in path.read_text("utf-8")] == []
