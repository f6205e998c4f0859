"""Keeps web pages away from a server on loopback, which the user's browser can reach for them."""

from collections.abc import Iterable
from http import HTTPStatus

from partita.flows.service.busy_retries import Application, Message, Receive, Send

_LOCAL_NAMES = frozenset({"127.0.0.1", "localhost", "[::1]"})
_REFUSAL = (
    b"This server answers only to its own pages, on 127.0.0.1 or localhost. "
    b"Behind a proxy, name the proxy's origin in PREFECT_SERVER_CORS_ALLOWED_ORIGINS.\n"
)


class RefuseOtherSites:
    """ASGI middleware. CORS only hides the answer from a page, and does nothing for websockets."""

    def __init__(self, application: Application, origins: Iterable[str]) -> None:
        self._application = application
        self._origins = {origin.strip().lower() for origin in origins if "://" in origin}

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._allows(scope):
            await self._application(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            headers = [(b"content-type", b"text/plain")]
            await send({"type": "http.response.start", "status": HTTPStatus.FORBIDDEN, "headers": headers})
            await send({"type": "http.response.body", "body": _REFUSAL})

    def _allows(self, scope: Message) -> bool:
        headers = {name: value.decode("latin-1").lower() for name, value in scope["headers"]}
        host, origin = headers.get(b"host", ""), headers.get(b"origin")
        # Another name is a site that made its own name point here. Another port is a tunnel.
        name, _, port = host.rpartition(":")
        is_local = (name if port.isdecimal() else host) in _LOCAL_NAMES
        is_ours = is_local or any(allowed.partition("://")[2] == host for allowed in self._origins)
        return is_ours and origin in (None, f"http://{host}", *self._origins)
