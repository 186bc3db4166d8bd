from nid_stream import Record
from nid_stream.sources import in_memory


def test_a_replay_is_rate_limited_and_finishes_after_the_last_item(monkeypatch):
    clock = [100.0]
    monkeypatch.setattr(in_memory.time, "monotonic", lambda: clock[0])
    source = in_memory.ReplaySource("news", [Record("words")] * 30, rate=10, initial_count=5)
    batch_sizes = []
    for seconds in (0, 0, 1, 60):
        clock[0] += seconds
        batch_sizes.append(len(source.poll(100)))
    assert (batch_sizes, source.is_finished) == ([5, 0, 10, 15], False)
    assert (source.poll(100), source.is_finished) == ([], True)
