"""The payload for each service. Apprise is real, and HTTP requests are mocked."""

import email.policy
import html
import json
import re
import socketserver
import threading

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from nid_stream.alerts import markup
from nid_stream.alerts.failures import DeliveryError, MessageRejectedError
from nid_stream.alerts.messages import Alert
from nid_stream.alerts.receiver import Receiver
from tests.alerts.samples import build_event

MARKUP_TEXT = (
    "# @everyone <!channel> <@U1> <at>Ann</at> <users/all> <https://other.example|here> "
    "[here](https://other.example) <b>*bold*</b> {{DATE(2020)}} =?utf-8?q?x?=\r\nBcc: x \x1b[2J"
)
ACTIVE_MARKUP = [
    "@everyone",
    "<!",
    "<@",
    "<at>",
    "<users",
    "<https://other",
    "](https://other",
    "{{",
]
SERVICES = {
    "Slack": "https://hooks.slack.com/services/T000/B000/XXXX",
    "Slack with blocks": "slack://T000/B000/XXXX?blocks=yes",
    "Slack in Markdown": "slack://T000/B000/XXXX?format=markdown",
    "Discord": "https://discord.com/api/webhooks/1234/abcd",
    "Discord in Markdown": "discord://1234/abcd?format=markdown",
    "Teams": "https://a.logic.azure.com:443/workflows/ab12/triggers/manual/paths/invoke?sig=abcd",
    "Google Chat": "gchat://space/key/token",
    "Telegram": "tgram://123456789:abcdefg_hijklmnop/12345",
    "Mattermost": "mmost://127.0.0.1/3ccdd113474722377935511fc85d3dd4",
    "a webhook": "json://127.0.0.1/hook",
}
TEXTS = st.lists(
    st.one_of(
        st.sampled_from([*"\\`*_~|<>[]()&#+-=!@{}.: 1a\n", "&amp;", "1. "]), st.text(max_size=3)
    )
).map("".join)


@pytest.fixture
def posted_payloads(monkeypatch):
    """Mock every HTTP request, and collect its JSON body."""
    payloads = []

    def send(_, request, **__):
        payloads.append(json.loads(request.body))
        response = requests.Response()
        response.status_code, response._content = 200, b"ok"
        return response

    monkeypatch.setattr(requests.Session, "send", send)
    return payloads


def send_events(address, *events, outlets=("Post", "Radio")):
    Receiver(address, 1).send(events, [Alert(alert_event, 4, 2, outlets) for alert_event in events])


def join_strings(payload):
    if isinstance(payload, dict | list):
        values = payload.values() if isinstance(payload, dict) else payload
        return "\n".join(map(join_strings, values))
    return str(payload)


@pytest.mark.parametrize("service", SERVICES)
def test_a_message_has_the_headline_link_size_and_outlets(posted_payloads, service):
    send_events(SERVICES[service], build_event("U.S. ferry runs aground (again)!"))
    (text,) = map(html.unescape, map(join_strings, posted_payloads))
    assert "U.S. ferry runs aground (again)!" in text
    assert "https://news.example/a_b?c=1&d=2" in text
    assert "4 articles from 2 outlets: Post, Radio" in text


@pytest.mark.parametrize("service", SERVICES)
def test_no_field_can_mention_or_link(posted_payloads, service):
    link = f"https://news.example/{MARKUP_TEXT}"
    markup_event = build_event(MARKUP_TEXT, kind="matched", watch="@everyone <b>", link=link)
    send_events(SERVICES[service], markup_event, outlets=[MARKUP_TEXT])
    text = join_strings(posted_payloads)
    assert "everyone" in text
    assert [fragment for fragment in [*ACTIVE_MARKUP, "\x1b", "\nBcc"] if fragment in text] == []
    if service != "a webhook":
        assert not re.search("<b>(?!Watch)", text)


@pytest.mark.parametrize("service", ["Discord", "Mattermost", "Teams"])
def test_services_that_show_markdown_are_sent_none_from_a_feed(posted_payloads, service):
    send_events(SERVICES[service], build_event("# *Ferry* `runs` __aground__"))
    assert r"\# \*Ferry\* \`runs\` \_\_aground\_\_" in join_strings(posted_payloads)


@given(TEXTS)
def test_escaped_text_renders_literally(text):
    rendered_html = MarkdownIt().enable("strikethrough").render(markup.MARKDOWN.escape_text(text))
    for page in (
        rendered_html.removeprefix("<p>").removesuffix("</p>\n"),
        markup.HTML.escape_text(text),
    ):
        assert "<" not in page
        assert html.unescape(page) == markup.escape_plain_text(text)


@given(TEXTS)
def test_a_link_stays_one_link(text):
    link = markup.sanitize_url(f"https://news.example/{text}")
    (_, line, _) = MarkdownIt().parse(markup.MARKDOWN.format_link(link))
    assert [token.type for token in line.children] == ["link_open", "text", "link_close"]


def test_a_digest_fits_its_service_and_counts_the_rest(posted_payloads):
    send_events(
        SERVICES["Discord"], *(build_event(f"Ferry {n} " + "aground " * 30) for n in range(40))
    )
    (message,) = posted_payloads
    listed_count = message["content"].count("Breaking: Ferry")
    assert message["content"].startswith("40 breaking stories")
    assert len(message["content"]) <= 2000
    assert listed_count > 3
    assert f"And {40 - listed_count} more" in message["content"]


@pytest.mark.parametrize("service", SERVICES)
@pytest.mark.parametrize("path", ["@ann/ferry_(ship)#!/1?a[]=b*c", "%E0%A4%A8" * 200])
def test_a_link_arrives_unchanged(posted_payloads, service, path):
    link = f"https://news.example/{path}"
    send_events(SERVICES[service], build_event("Ferry " * 50, link=link))
    assert any(link in html.unescape(join_strings(payload)) for payload in posted_payloads)
    assert "👉" not in join_strings(posted_payloads)  # Apprise's prefix for a Discord mention.


def test_a_link_longer_than_a_message_is_replaced_by_a_note(posted_payloads):
    send_events(SERVICES["Discord"], build_event(link="https://news.example/" + "é" * 400))
    (message,) = posted_payloads
    assert "Ferry runs aground\nThe link is too long" in message["content"]


class _MailServer(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.mail = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.wfile.write(getattr(self.server, "data_reply", b"250 ok\r\n"))
            else:
                self.wfile.write(b"250 ok\r\n")


@pytest.mark.parametrize(
    ("status", "expected"), [(554, MessageRejectedError), (451, DeliveryError)]
)
def test_only_a_permanent_smtp_error_rejects_a_mail(status, expected):
    with socketserver.TCPServer(("127.0.0.1", 0), _MailServer) as server:
        server.data_reply = b"%d no\r\n" % status
        threading.Thread(target=server.handle_request, daemon=True).start()
        address = (
            f"mailto://127.0.0.1:{server.server_address[1]}?from=a@example.org&to=b@example.org"
        )
        with pytest.raises(DeliveryError, match=f"SMTP status {status}") as raised:
            send_events(address, build_event())
    assert raised.type is expected


@pytest.mark.parametrize("mail_format", ["text", "html"])
def test_a_mail_has_the_headline_as_its_subject_and_no_header_from_a_feed(mail_format):
    with socketserver.TCPServer(("127.0.0.1", 0), _MailServer) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        port = server.server_address[1]
        address_query = "from=desk@example.org&to=editor@example.org"
        send_events(
            f"mailto://127.0.0.1:{port}?{address_query}&format={mail_format}",
            build_event(MARKUP_TEXT),
        )
    mail = email.message_from_bytes(server.mail, policy=email.policy.default)
    assert mail["Bcc"] is None
    assert mail["Subject"] == f"Breaking: {markup.escape_plain_text(MARKUP_TEXT)}"
    assert ("&lt;b&gt;" if mail_format == "html" else "<b>") in mail.get_body().get_content()
