"""Responses, proxies, certificates and payloads, with Apprise sending to a loopback server."""

import email.utils
import ssl
import time

import pytest
import trustme

from nid_stream.alerts.failures import MAX_RETRY_AFTER_SECONDS, DeliveryError
from nid_stream.alerts.messages import Alert
from nid_stream.alerts.receiver import Receiver
from nid_stream.broker.transport import get_system_tls_context
from tests.alerts.samples import build_event
from tests.sources.test_http_transport import create_ca_without_key_usage
from tests.webhook import Webhook


def send_alert(receiver, headline="Ferry runs aground"):
    event = build_event(headline)
    receiver.send([event], [Alert(event, 4, 2, ["Post"])])


def create_loopback_receiver(address, webhook, url_attribute):
    """Return a receiver for a service's `address`, whose requests go to `webhook`."""
    receiver = Receiver(address, 1)
    assert hasattr(receiver._service, url_attribute)
    setattr(receiver._service, url_attribute, f"http://{webhook.host}")
    return receiver


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_only_a_redirect_that_preserves_the_body_is_followed(webhook, status):
    webhook.status = lambda request: 200 if request["path"] == "/moved" else status
    webhook.error_headers = {"Location": "/moved"}
    if status >= 307:
        send_alert(Receiver(webhook.url, 1))
        assert "Ferry runs aground" in webhook.text
    else:
        with pytest.raises(DeliveryError, match=f"{status}, a redirect"):
            send_alert(Receiver(webhook.url, 1))


@pytest.mark.parametrize(
    ("header", "body", "expected"),
    [
        ("120", b"", 120),
        ("9" * 400, b"", MAX_RETRY_AFTER_SECONDS),
        (email.utils.formatdate(1_000_000_600, usegmt=True), b"", 600),
        (None, b'{"retry_after": 64.5}', 64.5),
        (None, b'{"parameters": {"retry_after": 30}}', 30),
        ("soon", b'{"retry_after": "soon"}', 0),
    ],
)
def test_a_rate_limit_gives_its_delay_after_one_request(
    webhook, monkeypatch, header, body, expected
):
    monkeypatch.setattr(time, "time", lambda: 1_000_000_000.0)
    webhook.status, webhook.error_body = 429, body
    webhook.error_headers = {"Retry-After": header} if header else {}
    with pytest.raises(DeliveryError) as raised:
        send_alert(create_loopback_receiver("discord://1234/abcd", webhook, "notify_url"))
    assert (raised.value.retry_after_seconds, webhook.attempt_count) == (expected, 1)


@pytest.mark.parametrize(
    "prefix",
    ["ptb.discord.com/api", "canary.discordapp.com/api/v9", "discord.com/api/v10"],
)
def test_every_discord_address_gets_the_discord_format(webhook, prefix):
    address = f"https://{prefix}/webhooks/1234/abcd?thread_id=56"
    send_alert(create_loopback_receiver(address, webhook, "notify_url"))
    (message,) = webhook.messages
    assert message["path"] == "/1234/abcd?thread_id=56"
    assert "Ferry runs aground" in message["embeds"][0]["description"]
    assert message["allowed_mentions"]["parse"] == []


@pytest.mark.parametrize("query", ["", "?blocks=yes"])
def test_slack_gets_an_escaped_preview(webhook, query):
    address = f"https://hooks.slack.com/services/T000/B000/XXXX{query}"
    send_alert(create_loopback_receiver(address, webhook, "webhook_url"), "P&O <!channel>")
    (message,) = webhook.messages
    assert message["text"] == "Breaking: P&amp;O &lt;\u200b!channel&gt;"
    assert "https://news.example/a_b" in str(message["attachments"])


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", None])
def test_a_private_ca_needs_trust(tmp_path, monkeypatch, request, variable):
    authority = create_ca_without_key_usage() if variable == "SSL_CERT_FILE" else trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("no_proxy", "*")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    get_system_tls_context.cache_clear()
    request.addfinalizer(get_system_tls_context.cache_clear)
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(server_context)
    with Webhook(tls_context=server_context) as webhook:
        receiver = Receiver(f"https://{webhook.host}/hook", 1)
        if variable:
            monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
            send_alert(receiver)
            assert len(webhook.messages) == 1
        else:
            with pytest.raises(DeliveryError, match="TLS certificate"):
                send_alert(receiver)


def test_proxy_variables_select_the_route_and_are_named_in_errors(webhook, monkeypatch):
    receiver = Receiver(webhook.url, 1)
    with Webhook() as proxy:
        monkeypatch.setenv("http_proxy", proxy.host)
        for no_proxy in ("news.example", f"http://{webhook.host}"):
            monkeypatch.setenv("no_proxy", no_proxy)
            send_alert(receiver)
    assert [message["path"] for message in proxy.messages] == [f"http://{webhook.host}/hook"]
    assert len(webhook.messages) == 1
    monkeypatch.setenv("no_proxy", "news.example")
    monkeypatch.setenv("http_proxy", f"ftp://{proxy.host}")
    with pytest.raises(DeliveryError, match="http_proxy is not an http"):
        send_alert(receiver)
