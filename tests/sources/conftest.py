import pytest

from nid_stream.sources import open_sources
from nid_stream.sources.files import reading_loop, watcher
from nid_stream.sources.formats import input_stream

from .helpers import read_to_end


@pytest.fixture
def read_file_items(tmp_path):
    """Return a function that writes `data` to a file and returns its items."""

    def write_and_read(name, data, **options):
        path = tmp_path / name
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return read_to_end(path, **options)[0]

    return write_and_read


@pytest.fixture
def small_reads(monkeypatch):
    """Limit reads to 37 bytes, so that they end inside records, characters and line breaks."""
    original_read = input_stream.InputStream.read
    monkeypatch.setattr(
        input_stream.InputStream, "read", lambda self, size=37: original_read(self, min(size, 37))
    )


@pytest.fixture
def open_live_source(monkeypatch):
    monkeypatch.setattr(reading_loop, "SCAN_INTERVAL_SECONDS", 0.0)
    monkeypatch.setattr(reading_loop, "SCAN_INTERVAL_FACTOR", 0.0)
    monkeypatch.setattr(reading_loop, "DEBOUNCE_SECONDS", 0.1)
    monkeypatch.setattr(watcher, "DEBOUNCE_SECONDS", 0.1)
    monkeypatch.setattr(reading_loop, "REMOTE_SCAN_INTERVAL_SECONDS", 0.0)
    monkeypatch.setattr(reading_loop, "RETRY_INTERVAL_SECONDS", 0.0)
    sources = []

    def open_source(address, position=None):
        sources.extend(open_sources([address], follow=True))
        sources[-1].seek(position)
        return sources[-1]

    yield open_source
    for source in sources:
        source.close()
