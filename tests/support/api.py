"""A real HTTP server on loopback, answering as a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Asked(NamedTuple):
    target: str
    headers: Any
    method: str = "GET"
    body: bytes = b""

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


class Answer(NamedTuple):
    body: Any = b""
    status: int | None = 200
    """None drops the connection."""
    headers: dict = {}  # noqa: RUF012


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        asked = Asked(self.path, self.headers, self.command, self.rfile.read(int(self.headers["Content-Length"] or 0)))
        self.server.asked.append(asked)
        answer = self.server.answer(asked)
        body, status, headers = answer if isinstance(answer, Answer) else Answer(answer)
        if status is None:
            return
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    do_POST = do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class Api(ThreadingHTTPServer):
    """`answer` takes what was asked, and returns an `Answer` or just its body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script(Answer(status=404))

    def script(self, *answers):
        """These answers in turn, and the last from then on."""
        self.asked = []
        self.answer = lambda asked: answers[min(len(self.asked), len(answers)) - 1]


@contextmanager
def running_api():
    with Api() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
