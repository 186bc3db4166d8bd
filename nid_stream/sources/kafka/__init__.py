"""A Kafka topic as a source."""

from nid_stream.sources.kafka.source import KafkaSource

__all__ = ["KafkaSource"]
