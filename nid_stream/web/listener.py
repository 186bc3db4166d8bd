"""Open the listening socket. A non-loopback address requires a token."""

import ipaddress
import socket

from nid_stream.errors import NidStreamError


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _format_host(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def open_listener(host: str, port: int, token: str | None) -> socket.socket:
    """Return a listening socket. IPv4 is preferred if `host` resolves to both families."""
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not token and not _is_loopback(str(address[0])):
            raise NidStreamError(
                f"serving on {host} exposes the feed to other machines, so it needs a token: "
                "set NID_STREAM_TOKEN, or serve on 127.0.0.1"
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise NidStreamError(f"cannot serve on {_format_host(host)}:{port}: {cause}") from None
    # Connections inherit TCP_NODELAY. Without it, a response body waits 40 ms for the delayed ACK
    # of the headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_allowed_hosts(listener: socket.socket, host: str) -> list[str]:
    """Return the accepted Host headers: on loopback, only local names (DNS rebinding)."""
    address = listener.getsockname()[0]
    if not _is_loopback(address):
        return ["*"]
    return [_format_host(name) for name in ("localhost", "127.0.0.1", "::1", address, host)]


def get_url(listener: socket.socket) -> str:
    """Return the server's URL for a browser on this machine."""
    address, port = listener.getsockname()[:2]
    if ipaddress.ip_address(address).is_unspecified:
        address = "::1" if listener.family == socket.AF_INET6 else "127.0.0.1"
    return f"http://{_format_host(address)}:{port}/"
