"""Proxy variables and private certificate authorities, for feeds and for Kafka's services."""

import contextlib
import datetime
import http.server
import os
import socket
import ssl
import sys
import threading

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nid_stream.broker.http import ServiceClient
from nid_stream.broker.transport import get_system_tls_context
from nid_stream.sources.feeds.fetching import fetch_feed


class RouteHandler(http.server.BaseHTTPRequestHandler):
    """Serves as origin and as proxy: a request to a proxy has an absolute URL as its target."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(DIRECT if self.path.startswith("/") else PROXIED)

    def log_message(self, *_):
        pass


DIRECT, PROXIED = b'{"route": "direct"}', b'{"route": "proxied"}'


@contextlib.contextmanager
def start_server(tls_context=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), RouteHandler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@pytest.fixture
def port(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with start_server() as port:
        yield port


@pytest.mark.parametrize(
    ("host", "no_proxy", "expected"),
    [
        ("127.0.0.1", "", PROXIED),
        ("127.0.0.1", "fc00::/7,[::1],::1,[::1]:80,<local>,a:b,[", PROXIED),
        ("127.0.0.1", "fc00::/7, 127.0.0.1", DIRECT),
        ("127.0.0.1", "127.0.0.0/8", DIRECT),
        ("127.0.0.1", "127.0.0.1:{port}", DIRECT),
        ("127.0.0.1", "127.0.0.1:1", PROXIED),
        ("127.0.0.1", "http://127.0.0.1", DIRECT),
        ("127.0.0.1", "https://127.0.0.1", PROXIED),
        ("127.0.0.1", "news.example,*", DIRECT),
        ("localhost", ".LOCALHOST", DIRECT),
        ("localhost", "host", PROXIED),
    ],
)
def test_no_proxy_selects_the_route(port, monkeypatch, host, no_proxy, expected):
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{port}")
    monkeypatch.setenv("no_proxy", no_proxy.format(port=port))
    assert fetch_feed(f"http://{host}:{port}/", {}).body == expected


def test_a_variable_that_does_not_apply_has_no_effect(port, monkeypatch):
    url = f"http://127.0.0.1:{port}/"
    monkeypatch.setenv("https_proxy", f"socks4://127.0.0.1:{port}")
    assert fetch_feed(url, {}).body == DIRECT
    monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{port}")
    monkeypatch.setenv("no_proxy", "[::1],127.0.0.1")
    assert fetch_feed(url, {}).body == DIRECT
    client = ServiceClient("registry", url, None, get_system_tls_context())
    assert client.request_json() == {"route": "direct"}


@pytest.mark.parametrize(
    ("variable", "scheme", "message"),
    [
        ("all_proxy", "socks5", "all_proxy is a SOCKS proxy, which needs socksio"),
        ("HTTP_PROXY", "socks4", "HTTP_PROXY is not an http, https, socks5 or socks5h URL"),
        ("http_proxy", "http", "through the proxy in http_proxy: Connection refused"),
    ],
)
def test_a_proxy_error_names_the_variable(port, monkeypatch, variable, scheme, message):
    monkeypatch.setitem(sys.modules, "socksio", None)
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        proxy_port = closed_socket.getsockname()[1]
        monkeypatch.setenv(variable, f"{scheme}://ann:SECRET@127.0.0.1:{proxy_port}")
        error_message = fetch_feed(f"http://127.0.0.1:{port}/", {}).error_message
    assert message in error_message
    assert "SECRET" not in error_message


def create_ca_without_key_usage():
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=Newsroom CA")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return trustme.CA.from_pem(certificate.public_bytes(pem), key_pem)


@pytest.mark.parametrize(
    ("is_trusted", "certificate_host", "expected"),
    [(True, "127.0.0.1", DIRECT), (False, "127.0.0.1", None), (True, "news.example", None)],
)
def test_a_private_ca_needs_trust_but_no_key_usage(
    tmp_path, monkeypatch, request, is_trusted, certificate_host, expected
):
    authority = create_ca_without_key_usage()
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("no_proxy", "*")
    get_system_tls_context.cache_clear()
    request.addfinalizer(get_system_tls_context.cache_clear)
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(certificate_host).configure_cert(server_context)
    with start_server(server_context) as port:
        response = fetch_feed(f"https://127.0.0.1:{port}/", {})
    assert response.body == expected
    assert expected or "CERTIFICATE_VERIFY_FAILED" in response.error_message
