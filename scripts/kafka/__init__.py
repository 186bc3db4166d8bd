"""Apache Kafka on loopback, for `make kafka`, the tests and the benchmarks."""
