"""A fake broker with one partition, `news`, and injectable failures; and a fake JSON service."""

import contextlib
import http.server
import json
import socketserver
import struct
import threading
import time
import uuid
from typing import NamedTuple

import crc32c
from kafka.protocol import consumer, metadata, producer, sasl
from kafka.protocol.broker_version_data import BrokerVersionData
from kafka.record.default_records import DefaultRecordBatchBuilder

COMMIT_MARKER = object()
"""Passed instead of a list of values to append a transaction's commit marker."""
COMPACTED_MARKER = object()
"""A control batch from which compaction has removed the marker."""

_CONTROL_BIT = 0x20
_UNKNOWN_TOPIC, _NOT_AUTHORIZED, _AUTHENTICATION_FAILED, _FENCED_LEADER_EPOCH = 3, 29, 58, 74


class StoredBatch(NamedTuple):
    start: int
    stop: int
    epoch: int
    data: bytes


@contextlib.contextmanager
def serve_in_thread(server):
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class _KafkaRequestHandler(socketserver.StreamRequestHandler):
    def setup(self):
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()  # The server closes only the original socket, which TLS has detached.

    def handle(self):
        with contextlib.suppress(OSError):
            while size := int.from_bytes(self.rfile.read(4)):
                frame = self.rfile.read(size)
                api_key, version, correlation_id = struct.unpack_from(">hhi", frame)
                if api_key not in self.server.handlers:
                    return
                request_class, handler = self.server.handlers[api_key]
                response = handler(request_class.decode(frame, version=version, header=True))
                response.API_VERSION = version
                response.with_header(correlation_id=correlation_id)
                self.wfile.write(response.encode(header=True, framed=True))


class ScriptedBroker(socketserver.ThreadingTCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _KafkaRequestHandler)
        self.servers, self.connection = "{}:{}".format(*self.server_address), {}
        self.topics = {"news": uuid.uuid4()}
        self.log, self.epoch = [], 0
        self.open_transaction_offset = self.tls = None
        self.is_authorized, self.storage_delay_ms = True, 0
        self.logins, self.is_valid_login = [], lambda login: True
        pairs = [
            (metadata.ApiVersionsRequest, self._handle_api_versions),
            (metadata.MetadataRequest, self._handle_metadata),
            (consumer.ListOffsetsRequest, self._handle_list_offsets),
            (consumer.OffsetForLeaderEpochRequest, self._handle_epoch_offsets),
            (consumer.FetchRequest, self._handle_fetch),
            (producer.ProduceRequest, self._reject_produce),
            (sasl.SaslHandshakeRequest, self._handle_sasl_handshake),
            (sasl.SaslAuthenticateRequest, self._handle_sasl_authenticate),
        ]
        self.handlers = {pair[0].API_KEY: pair for pair in pairs}

    def get_address(self, topic):
        return f"kafka://{self.servers}/{topic}"

    @property
    def end_offset(self):
        return self.log[-1].stop if self.log else 0

    @property
    def last_stable_offset(self):
        if self.open_transaction_offset is None:
            return self.end_offset
        return self.open_transaction_offset

    def append_batch(self, values):
        """Add one transactional batch of texts, or a marker."""
        is_control = values in (COMMIT_MARKER, COMPACTED_MARKER)
        builder = DefaultRecordBatchBuilder(2, 0, True, 1, 0, 0, 2**20)
        records = [(None, value.encode()) for value in ([] if is_control else values)]
        for delta, record in enumerate(
            [(b"\0\0\0\1", bytes(6))] if values is COMMIT_MARKER else records
        ):
            builder.append(delta, 1_700_000_000_000, *record, [])
        batch_bytes = builder.build()
        batch_bytes[22] |= _CONTROL_BIT * is_control
        checksummed_bytes = bytes(batch_bytes[21:])
        header = struct.pack(
            ">qiibI",
            self.end_offset,
            len(batch_bytes) - 12,
            self.epoch,
            2,
            crc32c.crc32c(checksummed_bytes),
        )
        stop = self.end_offset + (1 if is_control else len(values))
        self.log = [
            *self.log,
            StoredBatch(self.end_offset, stop, self.epoch, header + checksummed_bytes),
        ]

    def elect_leader(self, retained_batch_count):
        """Simulate a new leader that has only the first `retained_batch_count` batches."""
        self.epoch += 1
        self.log = self.log[:retained_batch_count]

    def _handle_api_versions(self, request):
        api_versions = BrokerVersionData((4, 0)).api_versions.items()
        return metadata.ApiVersionsResponse(api_keys=[(key, *pair) for key, pair in api_versions])

    def _handle_metadata(self, request):
        response_class = metadata.MetadataResponse
        topic_class = response_class.MetadataResponseTopic
        names = list(self.topics) if request.topics is None else [t.name for t in request.topics]
        if request.allow_auto_topic_creation:
            self.topics = {name: uuid.uuid4() for name in names} | self.topics
        partition = topic_class.MetadataResponsePartition(leader_id=0, leader_epoch=self.epoch)
        topics = [
            topic_class(name=name, topic_id=self.topics[name], partitions=[partition])
            if name in self.topics
            else topic_class(name=name, error_code=_UNKNOWN_TOPIC)
            for name in names
        ]
        return response_class(brokers=[(0, *self.server_address, None)], topics=topics)

    def _handle_list_offsets(self, request):
        topic_class = consumer.ListOffsetsResponse.ListOffsetsTopicResponse
        is_end_requested = request.topics[0].partitions[0].timestamp == -1
        partition = topic_class.ListOffsetsPartitionResponse(
            offset=self.last_stable_offset * is_end_requested
        )
        return consumer.ListOffsetsResponse(
            topics=[topic_class(name="news", partitions=[partition])]
        )

    def _handle_epoch_offsets(self, request):
        topic_class = consumer.OffsetForLeaderEpochResponse.OffsetForLeaderTopicResult
        epoch = request.topics[0].partitions[0].leader_epoch
        end = max((batch.stop for batch in self.log if batch.epoch <= epoch), default=0)
        partition = topic_class.EpochEndOffset(leader_epoch=epoch, end_offset=end)
        return consumer.OffsetForLeaderEpochResponse(
            topics=[topic_class(topic="news", partitions=[partition])]
        )

    def _handle_fetch(self, request):
        topic_class = consumer.FetchResponse.FetchableTopicResponse
        partition_request, log = request.topics[0].partitions[0], self.log
        error = _FENCED_LEADER_EPOCH * (partition_request.current_leader_epoch < self.epoch)
        error = error if self.is_authorized else _NOT_AUTHORIZED
        data = b"".join(
            batch.data
            for batch in log
            if partition_request.fetch_offset < batch.stop <= self.last_stable_offset
        )
        if error or request.max_wait_ms < self.storage_delay_ms or not data:
            data = b""
            time.sleep(0.02)
        partition = topic_class.PartitionData(
            error_code=error, high_watermark=self.end_offset, records=data
        )
        return consumer.FetchResponse(responses=[topic_class(topic="news", partitions=[partition])])

    def _reject_produce(self, request):
        topic_class = producer.ProduceResponse.TopicProduceResponse
        partition = topic_class.PartitionProduceResponse(error_code=_NOT_AUTHORIZED)
        return producer.ProduceResponse(
            responses=[topic_class(name="news", partition_responses=[partition])]
        )

    def _handle_sasl_handshake(self, request):
        return sasl.SaslHandshakeResponse(mechanisms=[request.mechanism])

    def _handle_sasl_authenticate(self, request):
        self.logins.append(login := request.auth_bytes)
        # An MSK IAM login is JSON and expects a JSON response. OAuth expects an empty one.
        auth_response = b'{"request-id": "1"}' if login.startswith(b"{") else b""
        error = 0 if self.is_valid_login(login) else _AUTHENTICATION_FAILED
        return sasl.SaslAuthenticateResponse(error_code=error, auth_bytes=auth_response)


class _JsonRequestHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        status, response_body = self.server.pages.get(self.path, (404, {"error_code": 40403}))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(response_body).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class JsonService(http.server.ThreadingHTTPServer):
    """An HTTP server. `pages` maps each path to a (status, JSON body) pair."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _JsonRequestHandler)
        self.pages, self.requests = {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"
