"""TLS, SCRAM and ACLs, as Apache Kafka enforces them."""

import itertools
import json
import random
import re
import socket
import types
from pathlib import Path

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from kafka.errors import SaslAuthenticationFailedError

from nid_stream.broker.client import require_topic
from nid_stream.config.addresses import Address
from nid_stream.errors import NidStreamError
from nid_stream.sinks.kafka import KafkaSink
from tests.brokers import Broker
from tests.commands import (
    DaemonProcess,
    generate_articles,
    read_latest_snapshot,
    run_command,
    wait_until,
)

from .reading import open_source, poll_items, read_to_end
from .secured_broker import CLIENT_NAME, PASSWORD, SCRAM_MECHANISMS

OUTPUTS = ("publish", "shares", "events")


def read_documented_acls():
    """Return the operation that the manual's table lists for each resource."""
    manual = (Path(__file__).parents[2] / "docs/kafka.md").read_text("utf-8")
    table = manual.split("### Permissions")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (?:Each|The) (\w+).*? \| (\w+) \|", table, re.MULTILINE)
    return {resource: operation.upper() for resource, operation in rows if operation != "None"}


class Deployment:
    """A source topic with 600 articles, a topic per output, and a user with the manual's ACLs."""

    def __init__(self, broker, state_directory, mechanism=SCRAM_MECHANISMS[1], omitted_acl=None):
        self.state_directory, self.user = state_directory, broker.create_user(mechanism)
        self.topics = {role: broker.create_topic() for role in ("source", *OUTPUTS)}
        broker.produce(self.topics["source"], generate_articles(600))
        operations = read_documented_acls()
        assert operations.keys() == {"source", "output", "group"}
        acls = {
            role: (operations["output" if role in OUTPUTS else role], "TOPIC", topic, "LITERAL")
            for role, topic in self.topics.items()
        }
        acls["group"] = (operations["group"], "GROUP", "nid-stream-", "PREFIXED")
        broker.set_acls(self.user, [acl for role, acl in acls.items() if role != omitted_acl])
        self.arguments = [self.user.get_address(self.topics["source"]), "--topics", 4]
        self.arguments += [
            f"--{role}={self.user.get_address(self.topics[role])}" for role in OUTPUTS
        ]
        self.environment = {
            f"NID_STREAM_KAFKA_{name.upper()}": value
            for name, value in self.user.connection.items()
        }

    def run_to_end(self, monkeypatch, *options):
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)
        return run_command(
            "run", *self.arguments, "--state", self.state_directory, "--stop-at-end", *options
        )

    def get_group(self):
        identity = json.loads((self.state_directory / "identity.json").read_text())
        return "nid-stream-" + identity["id"]


@pytest.mark.parametrize("mechanism", SCRAM_MECHANISMS)
def test_the_documented_acls_are_sufficient(apache_broker, tmp_path, monkeypatch, mechanism):
    deployment = Deployment(apache_broker, tmp_path / "state", mechanism)
    result = deployment.run_to_end(monkeypatch, "--log-level", "debug")
    assert result.status == 0, result.log
    snapshots, shares, events = (apache_broker.read_messages(deployment.topics[o]) for o in OUTPUTS)
    assert json.loads(snapshots[-1].value) == read_latest_snapshot(deployment.state_directory)
    assert len({message.key for message in shares}) == 600
    assert "born" in {json.loads(message.value)["kind"] for message in events}
    group = deployment.get_group()
    assert apache_broker.sum_committed_offsets(group, deployment.topics["source"]) == 600
    assert PASSWORD not in result.log + result.output


@pytest.mark.parametrize("role", ["source", *OUTPUTS])
def test_each_topic_acl_is_necessary(apache_broker, tmp_path, monkeypatch, role):
    deployment = Deployment(apache_broker, tmp_path / "state", omitted_acl=role)
    result = deployment.run_to_end(monkeypatch, "--retry-time", "0.1s")
    assert result.status == 1
    expected = f"there is no topic {deployment.topics[role]}, or this user may not see it"
    assert expected in result.log.splitlines()[-1]


def test_a_missing_group_acl_is_only_a_warning(apache_broker, tmp_path):
    deployment = Deployment(apache_broker, tmp_path / "state", omitted_acl="group")
    arguments = [*deployment.arguments, "--refresh-interval=0.1s", "--checkpoint-interval=0.1s"]
    with DaemonProcess(
        deployment.state_directory, *arguments, environment=deployment.environment
    ) as daemon:
        daemon.wait_until(lambda: "GroupAuthorizationFailed" in daemon.log)
        apache_broker.produce(deployment.topics["source"], generate_articles(10, 600))
        daemon.wait_until_read(610)
        assert daemon.stop() == 0
    group = deployment.get_group()
    assert apache_broker.sum_committed_offsets(group, deployment.topics["source"]) == 0


def test_describe_does_not_replace_read_or_write(apache_broker):
    topic, user = apache_broker.create_topic(), apache_broker.create_user()
    apache_broker.produce(topic, generate_articles(3))
    apache_broker.set_acls(user, [("DESCRIBE", "TOPIC", topic, "LITERAL")])
    with (
        pytest.raises(NidStreamError, match=f"ACL to Read {topic}"),
        open_source(user, topic) as source,
    ):
        poll_items(source)
    with pytest.raises(NidStreamError, match=f"ACL to Write to {topic}"):
        KafkaSink(user.get_address(topic), user.connection).deliver([(b"1", b"topics")])


def test_an_acl_revoked_during_a_run_is_named_and_retried(apache_broker):
    topic, user = apache_broker.create_topic(), apache_broker.create_user()
    acls = [("READ", "TOPIC", topic, "LITERAL")]
    apache_broker.set_acls(user, acls)
    apache_broker.produce(topic, generate_articles(3))
    with open_source(user, topic) as source:
        poll_items(source, 3)
        apache_broker.set_acls(user, [])
        wait_until(lambda: not source.poll(1) and "this user" in (source.error_message or ""), 60)
        apache_broker.produce(topic, generate_articles(3, 3))
        apache_broker.set_acls(user, acls)
        assert sorted(item.id for item in poll_items(source, 3)) == ["a3", "a4", "a5"]


def test_a_scram_user_name_may_contain_commas_and_equals_signs(apache_broker):
    topic = apache_broker.create_topic()
    user = apache_broker.create_user(prefix="CN=reader,OU=news")
    apache_broker.set_acls(user, [("READ", "TOPIC", topic, "LITERAL")])
    apache_broker.produce(topic, generate_articles(3))
    assert len(read_to_end(user, topic)[0]) == 3


def write_client_certificate(authority, directory):
    """Return the connection settings for a new client certificate with an encrypted key."""
    certificate = authority.issue_cert("client.example", common_name=CLIENT_NAME)
    certificate.cert_chain_pems[0].write_to_path(directory / "client.pem")
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    encryption = serialization.BestAvailableEncryption(PASSWORD.encode())
    (directory / "client.key").write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    )
    return {
        "ssl_certfile": str(directory / "client.pem"),
        "ssl_keyfile": str(directory / "client.key"),
        "ssl_password": PASSWORD,
    }


def test_a_client_certificate_authenticates_sources_and_outputs(apache_broker, tmp_path):
    certificate = write_client_certificate(apache_broker.authority, tmp_path)
    topic, listener = apache_broker.create_topic(), apache_broker.get_listener("SSL", **certificate)
    sink = KafkaSink(listener.get_address(topic), listener.connection)
    sink.deliver([(b"1", b"rates rise")])
    sink.close()
    assert [item.text for item in read_to_end(listener, topic)[0]] == ["rates rise"]


@pytest.mark.parametrize(
    ("misconfiguration", "expected"),
    [
        ("password", "SaslAuthenticationFailed"),
        ("mechanism", "UnsupportedSaslMechanism"),
        ("authority", "certificate verify failed"),
        ("hostname", "Hostname mismatch"),
        ("no client certificate", "certificate required"),
        ("untrusted client certificate", "certificate unknown"),
    ],
)
def test_a_rejected_connection_ends_a_live_run(apache_broker, tmp_path, misconfiguration, expected):
    listener = apache_broker.create_user()
    match misconfiguration:
        case "password":
            listener.connection["sasl_plain_password"] = "incorrect"
        case "mechanism":
            listener.connection["sasl_mechanism"] = "PLAIN"
        case "authority":
            del listener.connection["ssl_cafile"]
        case "hostname":
            servers = listener.servers.replace("127.0.0.1", "localhost")
            listener = Broker(servers, listener.connection)
        case "no client certificate":
            listener = apache_broker.get_listener("SSL")
        case "untrusted client certificate":
            certificate = write_client_certificate(trustme.CA(), tmp_path)
            listener = apache_broker.get_listener("SSL", **certificate)
    with pytest.raises(NidStreamError, match=expected), open_source(listener, "news") as source:
        poll_items(source)


def test_a_wrong_password_is_named_although_another_bootstrap_server_is_down(
    apache_broker, monkeypatch
):
    user = apache_broker.create_user()
    user.connection["sasl_plain_password"] = "incorrect"
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))  # Without listen(), it refuses connections.
        down_port, attempts = unused_socket.getsockname()[1], itertools.count()

        def choose_down_server_first(servers):
            ordered = sorted(servers, key=lambda server: server.port != down_port)
            return ordered[0 if next(attempts) == 0 else -1]

        chooser = types.SimpleNamespace(**vars(random) | {"choice": choose_down_server_first})
        monkeypatch.setattr("kafka.net.manager.random", chooser)
        address = Address(f"127.0.0.1:{down_port},{user.servers}", "news")
        with pytest.raises(SaslAuthenticationFailedError):
            require_topic(address, user.connection)


def test_no_rejection_of_a_login_is_mistaken_for_a_disconnection(apache_broker, caplog):
    user = apache_broker.create_user()
    user.connection["sasl_plain_password"] = "incorrect"
    with pytest.raises(SaslAuthenticationFailedError):
        require_topic(Address(user.servers, "news"), user.connection)
    failures = [line for line in caplog.messages if "Bootstrap connection to" in line]
    assert any("SaslAuthenticationFailed" in line for line in failures)
    assert not any("socket disconnected" in line for line in failures)
