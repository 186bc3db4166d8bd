# Kafka, a producer of the demo news, and the daemon. The dashboard asks for the token.
#   export NID_STREAM_TOKEN=$(openssl rand -hex 16)
#   echo "The dashboard's token is $NID_STREAM_TOKEN"
#   docker compose -f docker/compose.yaml up --build
name: nid-stream

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      # One node is both broker and controller, and only the other services can reach it.
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: 1
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  # The daemon treats a missing topic as an error, so the topics are created first.
  topics:
    build: *build
    entrypoint: [python, /opt/nid-stream/examples/kafka_topics.py]
    command: ["kafka:9092", news, news-topics]
    depends_on:
      kafka: {condition: service_healthy}

  producer:
    build: *build
    entrypoint: [python, /opt/nid-stream/examples/kafka_producer.py]
    command: ["kafka:9092", news, --rate, "25"]
    depends_on:
      topics: {condition: service_completed_successfully}

  daemon:
    build: *build
    command:
      - run
      - kafka://kafka:9092/news
      - --publish=kafka://kafka:9092/news-topics
      - --serve=0.0.0.0:8000
      - --log-format=json
    environment:
      NID_STREAM_TOKEN: ${NID_STREAM_TOKEN:?export a token for the dashboard, as the top of compose.yaml shows}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - state:/state
    restart: unless-stopped
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/healthz", timeout=5)
      interval: 30s
      start_period: 2m
    depends_on:
      topics: {condition: service_completed_successfully}

volumes:
  kafka:
  state:
