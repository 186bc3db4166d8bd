"""Helpers that read a topic through `KafkaSource`."""

import json

from nid_stream.sources import ReadOptions
from nid_stream.sources.kafka.source import KafkaSource
from tests.commands import wait_until


def open_source(broker, topic, position=None, **options):
    options.setdefault("connection", broker.connection)
    source = KafkaSource(broker.get_address(topic), ReadOptions(), **options)
    if position:
        source.seek(json.loads(json.dumps(position)))
    return source


def poll_items(source, count=None):
    items = []

    def poll_and_check_done():
        items.extend(source.poll(1000 if count is None else count - len(items)))
        return source.is_finished or len(items) == count

    wait_until(poll_and_check_done, 60)
    return items


def read_to_end(broker, topic, position=None, **options):
    with open_source(broker, topic, position, stop_at_end=True, **options) as source:
        return poll_items(source), source.get_position()
