"""Client code shared by Kafka sources and sinks: connections, authentication and HTTP."""
