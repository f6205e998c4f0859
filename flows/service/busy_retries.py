"""Retries, within the server, of requests that met another's write to SQLite.

Prefect answers those with 503. Its client then waits two seconds, longer than a day's run takes, and its UI gives up.
"""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from http import HTTPStatus
from typing import Any

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Receive, Send], Awaitable[None]]

DELAYS_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)


class RetryWhenBusy:
    """ASGI middleware."""

    def __init__(self, application: Application) -> None:
        self._application = application

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._application(scope, receive, send)
        received: list[Message] = []
        for delay in DELAYS_SECONDS:
            if await self._answers(dict(scope), _replaying(received, receive), send):
                return
            await asyncio.sleep(delay)
        await self._application(scope, _replaying(received, receive), send)

    async def _answers(self, scope: Message, receive: Receive, send: Send) -> bool:
        busy = False

        async def send_unless_busy(message: Message) -> None:
            nonlocal busy
            busy = busy or message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE
            if not busy:
                await send(message)

        try:
            await self._application(scope, receive, send_unless_busy)
        except Exception:
            # The application raises the database's error again after it has answered.
            if not busy:
                raise
        return not busy


def _replaying(received: list[Message], receive: Receive) -> Receive:
    earlier = list(received)

    async def replay() -> Message:
        if earlier:
            return earlier.pop(0)
        received.append(await receive())
        return received[-1]

    return replay
