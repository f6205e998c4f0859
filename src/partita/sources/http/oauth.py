"""OAuth 2 client credentials. oauthlib writes and reads the messages, and our own client sends them."""

import base64
import math
from collections.abc import Callable
from time import monotonic
from typing import Any
from urllib.parse import quote_plus

import httpx
from oauthlib.oauth2 import BackendApplicationClient, OAuth2Error

from partita.core.errors import PartitaError, TransientError, UsageError
from partita.pipeline.environment import expand, expand_url
from partita.pipeline.settings import OAuthSettings
from partita.sources.http.client import Client, Refused, Reply, resolve
from partita.sources.remote.urls import Secrets

_MARGIN_SECONDS = 30
_TURNED_AWAY = (httpx.codes.BAD_REQUEST, httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)
_REMEDY = "Check the source's `oauth`: its token_url, client_id, client_secret and scope."


class Tokens:
    """Keeps the token in memory, for one fetch."""

    def __init__(self, settings: OAuthSettings, client: Client, secrets: Secrets) -> None:
        self._client = client
        self._secrets = secrets
        try:
            self._url = resolve(None, expand_url(settings.token_url))
        except UsageError:
            raise
        except PartitaError:
            raise UsageError("oauth.token_url is not an http or https URL", _REMEDY, "pipeline.yaml") from None
        # A secret read from a file often ends in a line break.
        self._id = expand(settings.client_id).strip()
        self._secret = expand(settings.client_secret).strip()
        self._fields = {name: expand(value) for name, value in settings.params.items()}
        self._fields |= {"scope": expand(" ".join(settings.scope))} if settings.scope else {}
        self._ways: list[Callable[[], Reply]] = [self._ask_with_header, self._ask_with_form]
        self._token = ""
        self._expires_at = -math.inf
        secrets.add(self._secret)

    def get(self, renew: bool) -> str:
        if renew or monotonic() >= self._expires_at:
            asked_at, granted = monotonic(), self._ask()
            self._token = str(granted["access_token"])
            self._secrets.add(self._token)
            lifetime = float(granted.get("expires_in") or math.inf)
            self._expires_at = asked_at + lifetime - min(_MARGIN_SECONDS, lifetime / 2)
        return self._token

    def _ask(self) -> dict[str, Any]:
        """The standard lets a server want the credentials in a header or in the form, and gives no way to tell."""
        try:
            reply = self._ways[0]()
            if reply.status in _TURNED_AWAY:
                self._ways.reverse()
                reply = self._ways[0]()
        except (httpx.HTTPError, TransientError) as fault:
            known = fault if isinstance(fault, PartitaError) else self._client.explain(fault)
            raise type(known)(f"asked for a token, {known.cause}", known.remedy) from None
        if not httpx.codes.is_success(reply.status):
            raise Refused(f"asked for a token, {self._client.describe(reply)}", _REMEDY)
        try:
            # Given the scope, it would raise if the server granted another.
            granted = BackendApplicationClient(self._id).parse_request_body_response(reply.body.decode())
            if granted["access_token"]:
                return dict(granted)
            error = ""
        except OAuth2Error as refusal:
            error = "" if refusal.error == "missing_token" else f": {refusal.error}"
        except (ValueError, TypeError, AttributeError):
            error = ""
        # The reply is not shown: it may hold a token under another name.
        raise Refused(f"asked for a token, the server gave no access_token{error}", _REMEDY)

    def _ask_with_header(self) -> Reply:
        pair = base64.b64encode(f"{quote_plus(self._id)}:{quote_plus(self._secret)}".encode()).decode()
        self._secrets.add(pair)
        return self._client.post_form(self._url, self._form(), {"Authorization": f"Basic {pair}"})

    def _ask_with_form(self) -> Reply:
        return self._client.post_form(self._url, self._form(include_client_id=True, client_secret=self._secret), {})

    def _form(self, **credentials: Any) -> str:
        return str(BackendApplicationClient(self._id).prepare_request_body(**self._fields | credentials))
