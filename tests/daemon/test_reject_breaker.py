import json
import random
import time

import pytest

from nid_stream import Record
from nid_stream.daemon import reject_breaker
from nid_stream.daemon.reject_breaker import RejectBreaker
from nid_stream.records.record import RejectedRecord
from nid_stream.sources import open_sources
from nid_stream.sources.files import reading_loop
from nid_stream.sources.files import source as file_source
from nid_stream.sources.in_memory import ReplaySource
from nid_stream.sources.rejects import PAUSE_THRESHOLD
from tests.commands import generate_articles, wait_until, write_lines


class PatternSource(ReplaySource):
    """A source with an item per character of `pattern`: "g" valid, "e" empty, "b" rejected."""

    def __init__(self, pattern, live=False):
        super().__init__("listed", [], rate=0, initial_count=10**9)
        self.is_live = live
        self.add_items(pattern)

    @property
    def is_finished(self):
        return not self.is_live and self._next_index == len(self._items)

    def add_items(self, pattern):
        for code in pattern:
            location = str(len(self._items))
            record_by_code = {"g": Record("words", id=location), "e": Record("", id=location)}
            self._items.append(
                record_by_code.get(code, RejectedRecord(location, "has no text field"))
            )


def drain_breaker(breaker, get_limit=lambda: 64):
    items, deadline = [], time.monotonic() + 120
    while not breaker.is_finished:
        assert time.monotonic() < deadline, "the breaker has not finished after 120 s"
        items += breaker.poll(get_limit())
    return items


@pytest.mark.parametrize("seed", range(20))
def test_scattered_rejects_pass_in_order_across_restarts(seed):
    generator = random.Random(seed)
    pattern = "g" + "".join(generator.choices("gbe", [6, 3, 1], k=2000)) + "bbb"
    items, position, saved_state = [], 0, None
    while position < len(pattern):
        source = PatternSource(pattern)
        source.seek(position)
        breaker = RejectBreaker(source, saved_state)
        for _ in range(generator.randint(1, 12)):
            items += breaker.poll(generator.randint(1, 90))
        checkpoint_json = json.dumps([breaker.get_position(), breaker.get_state()])
        position, saved_state = json.loads(checkpoint_json)
        assert (position, breaker.pause_reason) == (len(items), None)
    assert items == source._items


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("tail", ["b" * 500, "bbbg" * 200, "be" * 200])
def test_a_mostly_unusable_sequence_pauses_at_its_first_record(seed, tail):
    generator = random.Random(seed)
    breaker = RejectBreaker(PatternSource("ggbg" * 50 + tail + "g" * 1000), None)
    items = drain_breaker(breaker, lambda: generator.randint(1, 1500))
    assert len(items) == breaker.get_position() == 200
    assert "has no text field (as at 200)" in breaker.pause_reason


def test_a_short_stream_without_a_usable_record_is_not_skipped():
    breaker = RejectBreaker(PatternSource("bbb"), None)
    assert (drain_breaker(breaker), breaker.get_position()) == ([], 0)
    assert breaker.pause_reason


def test_rejects_that_arrive_singly_are_retracted_at_the_pause(monkeypatch):
    monkeypatch.setattr(reject_breaker, "HOLD_TIMEOUT_SECONDS", -1.0)
    source = PatternSource("g" * 10, live=True)
    breaker = RejectBreaker(source, None)
    items = breaker.poll(100)
    for _ in range(PAUSE_THRESHOLD):
        breaker = RejectBreaker(source, breaker.get_state())
        source.add_items("b")
        items += breaker.poll(100) + breaker.poll(100)
    assert breaker.pause_reason
    assert len(items) - breaker.retracted_count == breaker.get_position() == 10


def test_a_disabled_breaker_never_pauses():
    breaker = RejectBreaker(PatternSource("b" * 500), None, enabled=False)
    assert (len(drain_breaker(breaker)), breaker.pause_reason) == (500, None)


@pytest.mark.parametrize("is_interleaved", [False, True])
def test_a_followed_file_pauses_alone_until_it_is_replaced(
    tmp_path, monkeypatch, caplog, is_interleaved
):
    monkeypatch.setattr(reject_breaker, "HOLD_TIMEOUT_SECONDS", -1.0)
    monkeypatch.setattr(reading_loop, "SCAN_INTERVAL_SECONDS", 0.0)
    invalid_file, valid_file = (
        write_lines(tmp_path / f"{n}.jsonl", generate_articles(2, 10 * n)) for n in range(2)
    )
    items = []

    def poll_until(condition):
        wait_until(lambda: items.extend(breaker.poll(100)) or condition(), 20)

    with open_sources([tmp_path], follow=True)[0] as source:
        breaker = RejectBreaker(source, None)
        poll_until(lambda: len(items) == 4)
        write_lines(invalid_file, ["{broken"] * 60, "a")
        poll_until(lambda: len(items) == 64)
        if is_interleaved:
            write_lines(valid_file, generate_articles(200, 100), "a")
            poll_until(lambda: len(items) == 264)
            write_lines(invalid_file, ["{broken"] * 60, "a")
            poll_until(lambda: len(items) == 324)
        items.clear()
        write_lines(invalid_file, ["{broken"] * (1 if is_interleaved else 60), "a")
        poll_until(lambda: breaker.error_message)
        assert breaker.error_message.startswith(f"{invalid_file} is paused")
        assert breaker.retracted_count == (0 if is_interleaved else 60)
        write_lines(invalid_file, ["{broken"], "a")
        write_lines(valid_file, generate_articles(1, 500), "a")
        poll_until(lambda: items)
        write_lines(tmp_path / "next", generate_articles(1, 600)).replace(invalid_file)
        poll_until(lambda: len(items) == 2 and not breaker.error_message)
    assert [item.id for item in items] == ["a500", "a600"]
    assert caplog.text.count("is paused") == 1


def test_a_directory_of_mostly_unusable_files_pauses_as_a_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(file_source, "_MAX_PAUSED_FILES", 2)
    for index in range(5):
        write_lines(tmp_path / f"{index}.jsonl", [*generate_articles(1, index), *["{broken"] * 150])
    with open_sources([tmp_path])[0] as source:
        breaker = RejectBreaker(source, None)
        assert [item.id for item in drain_breaker(breaker)] == ["a0", "a1", "a2"]
    assert breaker.pause_reason.startswith(f"{tmp_path} is paused")
