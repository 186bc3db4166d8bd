"""Create Kafka topics, unless they exist.

python examples/kafka_topics.py localhost:9092 news news-topics
"""

import argparse
import contextlib

from kafka import KafkaAdminClient

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("servers")
parser.add_argument("topics", nargs="+")
arguments = parser.parse_args()

with contextlib.closing(KafkaAdminClient(bootstrap_servers=arguments.servers)) as admin:
    for topic in set(arguments.topics) - set(admin.list_topics()):
        admin.create_topics({topic: {"num_partitions": 3, "replication_factor": 1}})
