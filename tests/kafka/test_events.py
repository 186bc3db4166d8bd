import json

from tests.commands import generate_articles, run_command, write_lines


def test_events_go_to_a_topic_in_order_under_their_keys(broker, tmp_path):
    topic = broker.create_topic()
    input_path = write_lines(tmp_path / "news.jsonl", generate_articles(600))
    options = "--state", tmp_path / "state", "--events", broker.get_address(topic)
    assert run_command("run", input_path, *options).status == 0
    messages = broker.read_messages(topic)
    events = [json.loads(message.value) for message in messages]
    output_lines = run_command(
        "events", tmp_path / "state", "--json", "--limit", 0
    ).output.splitlines()
    assert len(events) == len(output_lines) > 0
    assert [message.key.decode() for message in messages] == [event["key"] for event in events]
    keys = [tuple(map(int, event["key"].split("-")[:2])) for event in events]
    assert keys == sorted(set(keys))
    assert (
        "both a source and an output" in run_command("run", broker.get_address(topic), *options).log
    )
