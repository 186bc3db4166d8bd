"""Follow the snapshots that `nid-stream run --publish` sends, and print what changes.

python examples/snapshot_consumer.py localhost:9092 news-topics
"""

import argparse
import json

from kafka import KafkaConsumer, TopicPartition

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("servers")
parser.add_argument("topic")
parser.add_argument("--count", type=int, help="stop after this many snapshots")
arguments = parser.parse_args()

with KafkaConsumer(bootstrap_servers=arguments.servers, enable_auto_commit=False) as consumer:
    consumer.assign([TopicPartition(arguments.topic, 0)])  # All snapshots go to partition 0.
    consumer.seek_to_beginning()
    latest_version = snapshot_count = 0
    for message in consumer:
        # Delivery is at least once. The key is the version, and versions strictly increase.
        if int(message.key) <= latest_version:
            continue
        latest_version, snapshot_count = int(message.key), snapshot_count + 1
        snapshot = json.loads(message.value)
        print(f"version {latest_version}: {len(snapshot['topics'])} topics", flush=True)
        for event in snapshot["events"]:
            print(f"  topic {event['topic']} {event['kind']}: {event['label']!r}", flush=True)
        if snapshot_count == arguments.count:
            break
