"""Where a source's rows come from, without the credentials: a rotated token is no edit, and is never hashed."""

import ast
import re

from partita.core.redaction import TEXT_MEMBER
from partita.pipeline.settings import SourceSettings

_SECRET_WORD = re.compile(
    r"\w*(token|secret|password|passwd|apikey|signature|credentials?)|pass|pwd|auth|authorization|sig|jwt|cookie"
    r"|session|appid|hmac|bearer"
)
# Alone or after these words, a key or a code is a credential; `sort_key` and `country_code` are not.
_SECRET_NAME = re.compile(
    r"((\w+ )*(api|access|app|client|consumer|license|private|subscription|user) )?key( id)?|code"
    r"|x (amz|goog) .*|expires|s[eprtv]"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w%+/=.~-]{20,}")
_USERINFO = re.compile(r"(?<=://)[^/?#\s]*@")
_PARAMETER = re.compile(r"(?<=[?&;])([^=&;?\s]+)=([^&;#\s]*)")
_SCHEME = re.compile(r"^(Bearer|Basic|Token) \S+$")
_SELECTING_HEADER = re.compile(r"version|accept|prefer|tenant|account|currency|locale|region|zone", re.IGNORECASE)


def public_settings(source: SourceSettings) -> dict[str, object]:
    """The settings besides `query` that decide what is delivered. A `${NAME}` counts by its name."""
    headers = {
        name.lower(): value
        for name, value in source.headers.items()
        if _SELECTING_HEADER.search(name) and not _is_secret(name) and "key" not in name.lower()
    }
    return {
        "database": _public_text(source.database or ""),
        "table": source.table,
        "url": _public_text(source.url or ""),
        "method": "POST" if source.method == "POST" and not source.body else None,
        "body": TEXT_MEMBER.sub(_public_member, source.body or ""),
        "headers": headers,
        "resource": source.resource,
        "records": source.records,
        "paging": source.paging.model_dump(exclude_defaults=True, exclude={"none"}) if source.paging else None,
    }


def blank_credentials(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        for name, value in _named_values(node):
            # In code, `key` and `code` are ordinary words.
            if _is_secret(name) and name not in ("key", "code"):
                for text in value.elts if isinstance(value, ast.Tuple) else [value]:
                    if isinstance(text, ast.Constant) and isinstance(text.value, str):
                        text.value = ""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = _SCHEME.sub("", _public_text(node.value))


def _named_values(node: ast.AST) -> list[tuple[str, ast.expr | None]]:
    if isinstance(node, ast.Assign):
        return [(ast.unparse(target), node.value) for target in node.targets]
    if isinstance(node, ast.AnnAssign):
        return [(ast.unparse(node.target), node.value)]
    if isinstance(node, ast.keyword):
        return [(node.arg or "", node.value)]
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return [(str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant)]
    return []


def _public_text(text: str) -> str:
    def public(parameter: re.Match[str]) -> str:
        name, value = parameter.groups()
        is_token = _RANDOM.fullmatch(value) and not name.lower().endswith("id") and not value[:4].isdecimal()
        return f"{name}=" if is_token or _is_secret(name) else parameter[0]

    return _PARAMETER.sub(public, _USERINFO.sub("", text))


def _public_member(member: re.Match[str]) -> str:
    return member[1] if _is_secret(member[1]) else member[0]


def _is_secret(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    return any(map(_SECRET_WORD.fullmatch, words)) or bool(_SECRET_NAME.fullmatch(" ".join(words)))
