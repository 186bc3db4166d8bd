import base64
import contextlib
import json
import os
import select
import socket
import socketserver
import ssl
import struct
import threading

import pytest
import trustme

from nid_stream.broker import security
from nid_stream.errors import NidStreamError
from tests.commands import generate_articles, read_latest_snapshot, run_command

from .reading import read_to_end

PASSWORD = "correct-horse-battery"


@pytest.fixture
def authority(tmp_path):
    certificate_authority = trustme.CA()
    certificate_authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    return certificate_authority


@pytest.fixture
def tls_proxy(broker, authority):
    """Yield a TLS-terminating proxy for the broker. It rewrites metadata to name its own port."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            ports = (broker.port, server.server_address[1])
            broker_endpoint, proxy_endpoint = (
                b"127.0.0.1" + struct.pack(">i", port) for port in ports
            )
            with (
                contextlib.suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as client,
                socket.create_connection(("127.0.0.1", broker.port)) as upstream,
            ):
                while True:
                    readable_socket = select.select([client, upstream], [], [])[0][0]
                    if not (data := readable_socket.recv(2**20)):
                        return
                    if readable_socket is client:
                        server.received += data
                    destination = upstream if readable_socket is client else client
                    destination.sendall(data.replace(broker_endpoint, proxy_endpoint))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads, server.received = True, b""
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_tls_and_sasl_work_and_the_password_goes_only_to_the_broker(
    broker, tls_proxy, tmp_path, monkeypatch
):
    topic = broker.create_topic()
    broker.produce(topic, generate_articles(20))
    config = tmp_path / "config.toml"
    config.write_text(
        f"""
        sources = ["kafka://127.0.0.1:{tls_proxy.server_address[1]}/{topic}"]
        state = '{tmp_path / "state"}'
        [kafka]
        security_protocol = "sasl_ssl"
        sasl_mechanism = "PLAIN"
        sasl_plain_username = "reader"
        ssl_cafile = '{tmp_path / "authority.pem"}'
        """
    )
    monkeypatch.setenv("NID_STREAM_KAFKA_SASL_PLAIN_PASSWORD", PASSWORD)
    result = run_command("run", "--config", config, "--stop-at-end", "--log-level", "debug")
    assert result.status == 0, result.log
    assert read_latest_snapshot(tmp_path / "state")["documents"]["read"] == 20
    assert PASSWORD.encode() in tls_proxy.received
    assert PASSWORD not in result.log + result.output
    files = [path for path in (tmp_path / "state").rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)


@pytest.mark.usefixtures("short_timeouts")
def test_an_untrusted_certificate_is_rejected_without_retries(tls_proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("NID_STREAM_KAFKA_SECURITY_PROTOCOL", "SSL")
    address = f"kafka://127.0.0.1:{tls_proxy.server_address[1]}/news"
    result = run_command("run", address, "--state", tmp_path / "state")
    assert result.status == 1
    assert "certificate verify failed" in result.log.splitlines()[-1]


def test_strict_x509_verification_is_disabled(authority, tmp_path):
    context = security.create_tls_context({"ssl_cafile": str(tmp_path / "authority.pem")})
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)


def test_oauth_by_client_credentials(scripted_broker, json_service, tmp_path, monkeypatch):
    scripted_broker.append_batch(["Ferries"])
    json_service.pages["/token"] = (401, {"error": "invalid_client"})
    for name, value in {
        "SECURITY_PROTOCOL": "SASL_PLAINTEXT",
        "SASL_MECHANISM": "OAUTHBEARER",
        "SASL_OAUTH_TOKEN_URL": f"{json_service.url}/token",
        "SASL_OAUTH_CLIENT_ID": "reader",
        "SASL_OAUTH_CLIENT_SECRET": PASSWORD,
        "SASL_OAUTH_SCOPE": "news",
        "SASL_OAUTH_EXTENSIONS": "logicalCluster=c1, identityPoolId=p1",
    }.items():
        monkeypatch.setenv(f"NID_STREAM_KAFKA_{name}", value)
    # The fake broker has no groups.
    monkeypatch.setattr("nid_stream.sources.kafka.group._CLOSE_TIMEOUT_SECONDS", 0)
    address = scripted_broker.get_address("news")
    arguments = ["run", address, "--state", tmp_path / "state", "--stop-at-end"]
    failed_result = run_command(*arguments)
    assert (failed_result.status, "invalid_client" in failed_result.log) == (1, True)
    json_service.pages["/token"] = (200, {"access_token": "made-up-token", "expires_in": 3600})
    result = run_command(*arguments, "--log-level", "debug")
    assert read_latest_snapshot(tmp_path / "state")["documents"]["read"] == 1
    login = b"n,,\1auth=Bearer made-up-token\1logicalCluster=c1\1identityPoolId=p1\1\1"
    assert set(scripted_broker.logins) == {login}
    authorization = f"Basic {base64.b64encode(f'reader:{PASSWORD}'.encode()).decode()}"
    assert (
        json_service.requests
        == [("/token", authorization, b"grant_type=client_credentials&scope=news")] * 2
    )
    assert PASSWORD not in result.log
    assert "made-up-token" not in result.log


def test_a_token_is_renewed_before_it_expires(json_service, monkeypatch):
    names = ("token_url", "client_id", "client_secret")
    connection = {f"sasl_oauth_{name}": json_service.url for name in names}
    token_provider, issued_tokens = security._TokenProvider(connection), []
    for now in (0, 40, 60):
        json_service.pages["/"] = (200, {"access_token": f"at {now}", "expires_in": "100"})
        monkeypatch.setattr(security.time, "time", lambda now=now: now)
        issued_tokens.append(token_provider.token())
    assert issued_tokens == ["at 0", "at 0", "at 60"]


def test_a_token_file_is_read_at_each_login(scripted_broker, tmp_path):
    connection = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "OAUTHBEARER"}
    connection["sasl_oauth_token_file"] = str(tmp_path / "token")
    for token in ("first", "second"):
        (tmp_path / "token").write_text(f"{token}\n")
        read_to_end(scripted_broker, "news", connection=connection)
        assert f"Bearer {token}\1".encode() in scripted_broker.logins[-1]


def test_msk_iam_signs_the_login(scripted_broker, authority, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": str(tmp_path / "none"),
        "SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "ACCESS_KEY_ID": "MADEUP",
        "SECRET_ACCESS_KEY": PASSWORD,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    scripted_broker.append_batch(["Ferries"])
    scripted_broker.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(scripted_broker.tls)
    connection = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}
    connection["ssl_cafile"] = str(tmp_path / "authority.pem")
    with pytest.raises(NidStreamError, match="set AWS_DEFAULT_REGION"):
        read_to_end(scripted_broker, "news", connection=connection)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    assert len(read_to_end(scripted_broker, "news", connection=connection)[0]) == 1
    credential = json.loads(scripted_broker.logins[0])["x-amz-credential"]
    assert credential.startswith("MADEUP/")
    assert credential.endswith("/eu-west-1/kafka-cluster/aws4_request")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"SASL_PLAIN_PASSWORD": PASSWORD}, "security_protocol is PLAINTEXT"),
        ({"SECURITY_PROTOCOL": "SASL_SSL"}, "needs sasl_mechanism"),
        ({"SECURITY_PROTOCOL": "SASL_SSL", "SASL_MECHANISM": "OAUTHBEARER"}, "oauth_token_url"),
        ({"SECURITY_PROTOCOL": "SSL", "SSL_CAFILE": "missing.pem"}, "missing.pem"),
        ({"SASL_PASSWORD": PASSWORD}, "no setting NID_STREAM_KAFKA_SASL_PASSWORD"),
    ],
)
def test_incomplete_security_settings_are_rejected(broker, tmp_path, monkeypatch, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(f"NID_STREAM_KAFKA_{name}", value)
    result = run_command("run", broker.get_address("news"), "--state", tmp_path / "state")
    assert result.status == 1
    assert cause in result.log
    assert PASSWORD not in result.log


@pytest.mark.parametrize("option", [[], ["--publish"], ["--shares"]])
def test_a_password_in_an_address_is_rejected_and_not_logged(broker, tmp_path, option):
    address = f"kafka://reader:{PASSWORD}@{broker.servers}/news"
    result = run_command(
        "run", broker.get_address("news"), *option, address, "--state", tmp_path / "state"
    )
    assert result.status == 1
    assert "password" in result.log
    assert PASSWORD not in result.log
