"""A mock webhook server on loopback, for tests and benchmarks."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook:
    """Responds with `status`, or hangs while it is None. Accepted requests go to `messages`.

    `status` may be a function of the request's JSON and `path`. An error response has
    `error_headers` and `error_body`. A GET is always answered with 200.
    """

    def __init__(self, status=200, tls_context=None):
        self.status = status
        self.error_headers, self.error_body = {}, b""
        self.attempt_count = 0
        self.messages = []
        self._closed = threading.Event()
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            timeout = 60

            def do_POST(self):
                content = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                content["path"] = self.path
                status = webhook.status(content) if callable(webhook.status) else webhook.status
                webhook.attempt_count += 1
                if status is None:
                    webhook._closed.wait(600)
                    return
                if status == 200:
                    webhook.messages.append(content | {"at": time.monotonic()})
                    self.do_GET()
                else:
                    self.write_response(status, webhook.error_headers, webhook.error_body)

            def do_GET(self):
                self.write_response(200, {}, b"ok")

            def write_response(self, status, headers, body):
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls_context:
            self._server.socket = tls_context.wrap_socket(self._server.socket, server_side=True)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"json://{self.host}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def text(self):
        """The titles and bodies of all accepted messages, joined by newlines."""
        return "\n".join(f"{message['title']}\n{message['message']}" for message in self.messages)
