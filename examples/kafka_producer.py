"""Send news to a Kafka topic as JSON: the demo's articles, or those of any files.

python examples/kafka_producer.py localhost:9092 news --rate 25
"""

import argparse
import json
import time

from kafka import KafkaProducer

from nid_stream import Record
from nid_stream.cli.demo import find_dataset_path
from nid_stream.sources import read_records

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("servers")
parser.add_argument("topic")
parser.add_argument("files", nargs="*")
parser.add_argument("--rate", type=float, default=25, help="articles a second")
arguments = parser.parse_args()

with KafkaProducer(bootstrap_servers=arguments.servers, linger_ms=50) as producer:
    futures = []
    for record in read_records(arguments.files or [find_dataset_path()]):
        if isinstance(record, Record):
            futures.append(producer.send(arguments.topic, json.dumps(record._asdict()).encode()))
            time.sleep(1 / arguments.rate)
    for future in futures:
        future.get(timeout=60)
print(f"sent {len(futures)} articles")
