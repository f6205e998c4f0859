"""The variables that say how to reach a server: proxies and certificates."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from partita.core.errors import UsageError

_PROXY = re.compile(r"(https?|all)_proxy", re.IGNORECASE)
_USABLE_PROXY = re.compile(r"(https?://)?([^/]*@)?([\w.-]+|\[[\da-f:.]+\])(:\d+)?/?", re.IGNORECASE)


def proxy_for(address: str) -> dict[str, str | int] | None:
    """As pyarrow takes it, whose S3 client reads no such variable itself. An address with no scheme is HTTPS."""
    from urllib import request
    from urllib.parse import unquote, urlsplit

    server = urlsplit(address if "://" in address else f"https://{address}")
    proxies = request.getproxies_environment()
    kind = server.scheme if server.scheme in proxies else "all"
    if kind not in proxies or request.proxy_bypass(server.netloc):
        return None
    if not _USABLE_PROXY.fullmatch(text := proxies[kind]):
        name = f"{kind}_proxy" if os.environ.get(f"{kind}_proxy") else f"{kind}_proxy".upper()
        remedy = f"Write http://HOST:PORT, or list {server.hostname} in no_proxy."
        raise UsageError(f"{name} is not the URL of an HTTP proxy, and S3 is reached through no other", remedy)
    proxy = urlsplit(text if "://" in text else f"http://{text}")
    return {
        "scheme": proxy.scheme,
        "host": proxy.hostname or "",
        "port": proxy.port or (443 if proxy.scheme == "https" else 80),
        "username": unquote(proxy.username or ""),
        "password": unquote(proxy.password or ""),
    }


@contextmanager
def network_variables_explained() -> Iterator[None]:
    """For a block that creates an httpx client, whose errors do not say which variable it could not use."""
    import httpx

    try:
        yield
    except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
        if explanation := _explain_files(error) if isinstance(error, OSError) else _explain_proxies(error):
            raise explanation from None
        raise


def _explain_files(error: OSError) -> UsageError | None:
    log = os.environ.get("SSLKEYLOGFILE")
    name = "SSLKEYLOGFILE" if log and error.filename == log else "SSL_CERT_FILE"
    if not (path := os.environ.get(name)):
        return None
    reason = "it holds no certificate" if type(error).__name__ == "SSLError" else error.strerror
    return UsageError(f"{name} is {path}, which cannot be used: {reason}", "Correct it, or unset it.")


def _explain_proxies(error: Exception) -> UsageError | None:
    # A value is not shown, as a proxy's may hold a password.
    for name, value in os.environ.items():
        if _PROXY.fullmatch(name) and value and not _USABLE_PROXY.fullmatch(value):
            if not value.lower().startswith("socks5"):
                return UsageError(f"{name} is not the URL of an HTTP proxy", "Write http://HOST:PORT, or unset it.")
            if isinstance(error, ImportError):
                remedy = "Install that with `pip install socksio`, or unset the variable."
                return UsageError(f"{name} names a SOCKS proxy, which needs the package socksio", remedy)
    for name in ("no_proxy", "NO_PROXY"):
        if os.environ.get(name) and type(error).__name__ == "InvalidURL":
            remedy = "List only names and addresses in it. A range of IPv6 addresses, such as fd00::/8, is not read."
            return UsageError(f"{name} has an entry that is not understood", remedy)
    return None
