"""What all HTTP clients share: the selection of a proxy, TLS and `Retry-After`."""

import email.utils
import functools
import ipaddress
import os
import re
import ssl
import time
import urllib.request

import httpx

from nid_stream.errors import NidStreamError

_NO_PROXY_ENTRY = re.compile(r"(?:(\w+)://)?(?:\[(.+)\]|([^:]+))(?::(\d+))?")
_DEFAULT_PORTS = {"http": 80, "https": 443}


@functools.cache
def get_system_tls_context() -> ssl.SSLContext:
    """Return a shared context that trusts the system's certificate authorities."""
    context = ssl.create_default_context()
    # Strict mode refuses a trusted private CA whose certificate lacks keyUsage, for example.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def select_proxy(url: httpx.URL) -> tuple[str, str] | None:
    """Return the variable that sets the proxy for `url` and the proxy's URL, or None.

    Raise `NidStreamError` if the variable's value is invalid.
    """
    proxies = urllib.request.getproxies()
    scheme = url.scheme if proxies.get(url.scheme) else "all"
    exclusions = proxies.get("no", "").lower().replace(",", " ").split()
    value = proxies.get(scheme)
    if not value or any(_is_excluded(url, entry) for entry in exclusions):
        return None
    variable = _get_variable_name(scheme, value)
    proxy_url = value if "://" in value else f"http://{value}"
    _parse_proxy(proxy_url, variable)
    return variable, proxy_url


def parse_retry_after(value: str | None) -> float:
    """Return the delay in seconds for a `Retry-After` of seconds or a date, or 0 if invalid."""
    if value and re.fullmatch(r"\d+(\.\d+)?", value.strip()):
        return float(value)
    date = email.utils.parsedate_tz(value or "")
    return email.utils.mktime_tz(date) - time.time() if date and date[0] < 3000 else 0.0


class EnvironmentTransport(httpx.BaseTransport):
    """Sends each request directly, or through the proxy that the environment sets for its URL.

    httpx evaluates every proxy variable when a client is created, so that one it cannot use fails
    all requests. Here a variable affects only the requests that it applies to, and errors name it.
    """

    def __init__(self, tls_context: ssl.SSLContext) -> None:
        self._tls_context = tls_context
        self._transports: list[httpx.HTTPTransport] = []

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if not (selection := select_proxy(request.url)):
            return self._send_request(request, None)
        variable, proxy_url = selection
        try:
            return self._send_request(request, _parse_proxy(proxy_url, variable))
        except ImportError:
            raise NidStreamError(
                f"{variable} is a SOCKS proxy, which needs socksio: pip install socksio"
            ) from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise httpx.ProxyError(f"through the proxy in {variable}: {error}") from None

    def close(self) -> None:
        for transport in self._transports:
            transport.close()

    def _send_request(self, request: httpx.Request, proxy: httpx.Proxy | None) -> httpx.Response:
        transport = httpx.HTTPTransport(verify=self._tls_context, proxy=proxy)
        self._transports.append(transport)
        return transport.handle_request(request)


def _get_variable_name(scheme: str, value: str) -> str:
    names = (f"{scheme}_proxy", f"{scheme.upper()}_PROXY")
    return next((name for name in names if os.environ.get(name) == value), "the system's settings")


def _parse_proxy(value: str, variable: str) -> httpx.Proxy:
    """Errors name `variable` and omit `value`, which may contain a password."""
    try:
        url = httpx.URL(value)
        tls_context = get_system_tls_context() if url.scheme == "https" else None
        return httpx.Proxy(url, ssl_context=tls_context)
    except httpx.InvalidURL, ValueError:
        raise NidStreamError(f"{variable} is not an http, https, socks5 or socks5h URL") from None


def _is_excluded(url: httpx.URL, entry: str) -> bool:
    """Return whether one `no_proxy` entry covers `url`: a domain, an IP address or a CIDR range."""
    host = entry
    if match := _NO_PROXY_ENTRY.fullmatch(entry):
        scheme, host, port = match[1], match[2] or match[3], match[4]
        if scheme not in (None, "all", url.scheme):
            return False
        if port and int(port) != (url.port or _DEFAULT_PORTS.get(url.scheme)):
            return False
    try:
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(host, strict=False)
    except ValueError:
        return host == "*" or f".{url.host}".endswith(f".{host.lstrip('*.')}")
