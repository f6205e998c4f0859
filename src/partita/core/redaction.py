"""The one redaction. Whatever records or shows a message passes it through here.

Secrets are found in the environment, and in the settings and code that `remember` and `remember_variables` were given.
One from anywhere else is known only by the name that a message gives it.
"""

import base64
import html
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, TypeVar, cast
from urllib.parse import unquote

T = TypeVar("T")

MASK = "***"
BLOCK_PREFIX = "prefect.blocks.secret."
VARIABLE = re.compile(rf"\$\{{([A-Za-z_][A-Za-z0-9_]*|{re.escape(BLOCK_PREFIX)}[a-z0-9-]+)\}}")

_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|credential|cookie|authorization|signature|webhook|token(?!s|iz)|accesskey|accountkey|privatekey"
    r"|api[_-]?key|connection.string|(?:^|_)(?:dsn|ur[li])$"
    r"|(?:(?:^|[_.-])(?:key|pass|auth|auth_string|pat|sig)|[_-]pwd?|(?:db|pg|sql|ftp|smtp)(?:pass|pwd?))"
    r"(?:[_-]?\d*|[_-](?:prod|production|live|staging|dev|test|sandbox))$",
    re.IGNORECASE,
)
_ORDINARY_NAME = re.compile(
    r"[_-](?:file|path|dir|name|type|enabled|version)$|(?:sort|primary|foreign|partition|unique|public)[_-]key$"
    r"|^(?:accept.*|content-.*|user-agent|prefer|referer|origin)$",
    re.IGNORECASE,
)
# To mask one of these in partita's own sentences would spoil them, and so give the password away.
_ORDINARY_WORDS = frozenset(
    {"partita", "prefect", "postgres", "password", "secret", "token", "admin", "test", "true", "false", "none", "null"}
)
_IDENTIFIERS = frozenset({"pipeline", "table", "partition", "column", "run_id", "version", "state", "stage", "sums"})

_USERINFO = re.compile(r"://([^/:@\s]*)(?::(?!\d+/)(.+))?@")
_PASSWORD_AS_PORT = re.compile(r"\w://[^/:@\s\[]+:(?![\d,]*(?:[/?#]|$)|\$\{|\d+[,;])([^/@\s]+)/[^@]*$")
"""In a URL whose `@HOST` was left out."""
_MAY_NAME_A_TOKEN = re.compile(r"(?i)app_?id|code|sid|\w*sess(?:ion)?_?(?:id)?")
_NO_WORD = re.compile(r"(?i)[b-df-hj-np-tv-xz]{6}|q[^u].*q[^u]|(?:[jqxz].*){4}")
_PAIR = re.compile(r"""(?:^|[?&;\s])([\w.-]+)=(?:'([^']+)'|"([^"]+)"|\{((?:[^}]|\}\})+)\}|([^&;#\s]+))""")
_PASSWORD_FIELD = re.compile(r"(?i)(?:^|;)\s*(?:pwd|password)\s*=\s*([^;]+)")
_HAS_CREDENTIAL = re.compile(r"(?i)(?:password|pwd|secret|token|(?:account|access|api)_?key)\s*=")
_SURE_NAME = re.compile(r"(?i)(?:password|passwd|pwd|secret|api[_-]?key|(?:access|auth|refresh)[_-]?token)$")
_NO_CREDENTIAL = re.compile(r"(?i)(?:ur[li]|dsn)$|page|next|continuation|sync")
_ASSIGNED = r"(?<![\w-])(?P<name>(?i:[\w-]*(?:passw(?:or)?d|secret|token|(?:api|access|secret)[_-]?key))) ?[=:] ?"
_NAMED_VALUES = [
    re.compile(rf"(?P<lead>{lead})(?P<value>{value})")
    for lead, value in (
        (r"[?&](?P<name>[\w.-]+)=", r"""[^&#\s'"<>{}]+"""),
        (r"(?i:\b(?P<name>pwd|password)=)", r"""\{(?:[^}\n]|\}\})+\}|'[^'\n]+'|[^;&\s'"]+"""),
        (r"""(?P<mark>['"])(?P<name>[\w-]+)(?P=mark): ?b?(?P<quote>['"])""", r"(?:(?!(?P=quote)).)+"),
        (r"(?i:\b(?P<name>bearer|authorization: ?\w+|x-[\w-]+:) +)", r"[\w.~+/-]+=*"),
        (rf"""{_ASSIGNED}b?(?P<quote>['"])(?!\{{)""", r"(?:(?!(?P=quote)).)+"),
        # Without a digit, a bare word is more likely prose or code.
        (_ASSIGNED, r"""(?=[^\s'",;&\\]*\d)[^\s'",;&\\()\[\]{}]++(?![(\[{])"""),
    )
]
_BASIC = re.compile(r"(?i)\b(basic +)([a-z0-9+/]{8,}=*)")
TEXT_MEMBER = re.compile(r'"([^"\\]*)"\s*:\s*"((?:[^"\\]|\\.)*)"')
_LITERAL = re.compile(r"""(['"])((?:(?!\1)[^\\]|\\.)*)\1""")
_SIGNS_IN = re.compile(r"(?i)auth(?!ors?(?![a-z]))|login|passw|secret|token(?!s|iz)|credential|api_?key")
_PLACEHOLDER = re.compile(r"\$|\{[a-z_]*\}$|[A-Z_]+\W*$|os\.|\*\*\*")
_ORIGIN = re.compile(r"^(?:\w+://)?[^/?]*")
_PATH = re.compile(r"^\w+://[^/]*(/[^?#]*)")
_PASSWORD_IN_ANY_URL = r"(?P<user>://[^/:@\s]*:)(?!\$\{|PASSWORD@)[^/@\s]+(?=@)"
_SHORTEST, _UNMISTAKABLE, _SHORT_TOKEN_LENGTH, _TOKEN_LENGTH, _CUT_LENGTH = 4, 8, 12, 20, 14

_settings: set[tuple[str, str]] = set()
_variables: set[str] = set()
_blocks: dict[str, str] = {}


def remember(settings: Mapping[str, Any], section: str = "") -> None:
    """Take note of the credentials in a source's or target's settings, written out or as `${NAME}`."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            remember(value, name)
        elif name == "body" and isinstance(value, str):
            remember_variables(VARIABLE.findall(value))
            _settings.update(member for member in TEXT_MEMBER.findall(value) if _is_secret_name(member[0]))
        elif isinstance(value, str) and (
            _is_secret_name(name) or name == "database" or _is_private_header(section, name, value)
        ):
            _settings.add((name, value))
            # Some APIs take their key in the path.
            rest = _ORIGIN.sub("", value) if name == "url" else value.partition("?")[2]
            remember_variables(VARIABLE.findall(rest))
        if section == "params" and isinstance(value, str):
            remember_variables(VARIABLE.findall(value))


def remember_variables(names: Iterable[str]) -> None:
    """The pipeline reads these, so a value that looks like a credential is one, whatever its name."""
    _variables.update(names)


def remember_block(name: str, value: str) -> None:
    """A Secret block counts as a variable that is named like a secret."""
    _blocks[name] = value
    if not _is_path(value):
        _settings.add(("secret", value))


def redact(value: T) -> T:
    """Text, or JSON-like values, with each secret masked. Keys and the names that programs match on are kept."""
    return cast(T, _walk(value, redactor()))


def redactor() -> Callable[[str], str]:
    """`redact` for many texts in a row, as looking for secrets costs more than masking them."""
    pattern = _pattern(frozenset([*os.environ.items(), *_blocks.items()]), frozenset(_settings), frozenset(_variables))

    @cache
    def mask(text: str) -> str:
        text = pattern.sub(rf"\g<user>{MASK}", text)
        for named in _NAMED_VALUES:
            text = named.sub(_mask_named, text)
        return _BASIC.sub(_mask_basic, text)

    return mask


def redact_code(line: str) -> str:
    """A line of Python without the texts that may be credentials, which it often passes by position and not by name."""

    def mask(literal: re.Match[str]) -> str:
        quote, text = literal.groups()
        is_token = re.fullmatch(r"[\w+/.=-]+", text) and looks_random(text, _TOKEN_LENGTH)
        follows_sign_in = _SIGNS_IN.search(line, 0, literal.start()) and _is_distinctive(text)
        is_hidden = (is_token or follows_sign_in) and not _PLACEHOLDER.match(text)
        return f"{quote}{MASK}{quote}" if is_hidden else literal[0]

    return _LITERAL.sub(mask, line)


def without(secrets: Iterable[str], text: str, only_whole: bool = False) -> str:
    """The text with just these secrets masked, however it spells them. In data, another token may start alike."""
    expressions = _expressions(secrets, only_whole)
    return re.sub("|".join(expressions), MASK, text) if expressions else text


def splits_password(password: str | None, host: str | None, database: str | None) -> bool:
    """Whether a URL was cut at an `@` in its password, whose tail would then be shown as its host."""
    return "@" in (host or "") or (password is not None and "@" in (database or ""))


def _mask_named(match: re.Match[str]) -> str:
    name, value = match["name"].rstrip(":"), match["value"]
    is_token = looks_random(value.split(" ")[-1], _UNMISTAKABLE) or bool(re.fullmatch(r"[\w+/.=-]{20,}", value))
    is_credential = name.lower() == "bearer" or (_is_secret_name(name) and not _NO_CREDENTIAL.search(name))
    is_sure = _SURE_NAME.search(name) and _is_distinctive(value) and not _PLACEHOLDER.match(value)
    return match["lead"] + MASK if is_sure or (is_credential and is_token) else match[0]


def _mask_basic(match: re.Match[str]) -> str:
    """A client builds this from a user and a password, so no variable has it in that form."""
    encoded = match[2].rstrip("=")
    # A message may have cut it short.
    decoded = base64.b64decode(encoded[: len(encoded) // 4 * 4])
    return match[1] + MASK if re.match(rb"[ -~]{2,}:|[ -~]{9,}$", decoded) else match[0]


def _walk(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        return {key: entry if key in _IDENTIFIERS else _walk(entry, mask) for key, entry in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_walk(entry, mask) for entry in value)
    return value


@lru_cache(maxsize=4)
def _pattern(
    variables: frozenset[tuple[str, str]], settings: frozenset[tuple[str, str]], read: frozenset[str]
) -> re.Pattern[str]:
    environment, secrets = dict(variables), set[str]()
    for name, value in variables:
        is_secret = _is_secret_name(name) or (
            name in read and looks_random(value, _UNMISTAKABLE) and not _ORDINARY_NAME.search(name)
        )
        secrets.update(_secrets_in(value.strip(), is_secret and not _is_path(value)))
    for name, template in settings:
        value = VARIABLE.sub(lambda match: environment.get(match[1], ""), template)
        secrets.update(_secrets_in(value.strip(), name != "database"))
        # A value that holds an & or a space cannot be told from its surroundings once it is filled in.
        for part in _parts(template):
            secrets.update(environment.get(variable, "").strip() for variable in VARIABLE.findall(part))
    return re.compile("|".join([*_expressions(filter(_is_distinctive, secrets)), _PASSWORD_IN_ANY_URL]))


def _secrets_in(value: str, is_secret: bool) -> Iterator[str]:
    for name, text in _json_members(value):
        yield from _secrets_in(text, _is_secret_name(name) and (name != "key" or looks_random(text, _UNMISTAKABLE)))
    parts = list(_parts(value)) if is_secret or "://" in value or _HAS_CREDENTIAL.search(value) else []
    yield from parts
    if parts or (is_secret and "://" not in value):
        yield value
    if is_secret and (scheme := re.fullmatch(r"\w+ (\S+)", value)):  # Such as `Bearer TOKEN`.
        yield scheme[1]
        if value.lower().startswith("basic "):
            with suppress(ValueError):
                yield base64.b64decode(scheme[1]).decode().partition(":")[2]


def _json_members(value: str) -> list[tuple[str, str]]:
    """The texts of a JSON document by their keys, at any depth."""
    members: list[tuple[str, Any]] = []
    if value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            json.loads(value, object_pairs_hook=members.extend, parse_int=str, strict=False)
    texts = [(name, each) for name, member in members for each in (member if isinstance(member, list) else [member])]
    return [(name, text.strip()) for name, text in texts if isinstance(text, str) and not _is_path(text)]


def _parts(value: str) -> Iterator[str]:
    """The credentials in a URL or a connection string."""
    if userinfo := _USERINFO.search(value):
        user, password = userinfo[1], userinfo[2] or ""
        if password or value.startswith("http"):
            yield password or user
            yield base64.b64encode(os.fsencode(unquote(f"{user}:{password}"))).decode()
    yield from _PASSWORD_AS_PORT.findall(value)
    if ";" in value:
        yield from (password.strip() for password in _PASSWORD_FIELD.findall(value))
    for name, *spellings in _PAIR.findall(value):
        text = "".join(spellings)
        shortest = _SHORT_TOKEN_LENGTH if _MAY_NAME_A_TOKEN.fullmatch(name) else _TOKEN_LENGTH
        is_long_word = shortest == _SHORT_TOKEN_LENGTH and len(text) >= shortest and text.isalpha()
        if _is_secret_name(name) or name.lower() == "pwd" or is_long_word or looks_random(text, shortest):
            yield text
    if value.startswith("http") and (path := _PATH.match(value)):
        yield from (segment for segment in path[1].split("/") if looks_random(segment, _TOKEN_LENGTH))


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _ORDINARY_NAME.search(name)


def _is_private_header(section: str, name: str, value: str) -> bool:
    filled = VARIABLE.sub(lambda match: os.environ.get(match[1], "" if match[1].isidentifier() else match[0]), value)
    return section == "headers" and len(filled) >= _UNMISTAKABLE and not _ORDINARY_NAME.search(name)


def looks_random(text: str, shortest: int) -> bool:
    """Letters run into digits in a token, or cannot be spoken, and seldom in a name, a date or a file's name."""
    is_mixed = re.search(r"[A-Za-z]{2}\d|\d[A-Za-z]{2}|\d[a-z]\d", text) or len(re.findall("[a-z][A-Z]", text)) > 3
    is_no_word = text.isalpha() and len(text) >= _SHORT_TOKEN_LENGTH and _NO_WORD.search(text)
    return len(text) >= shortest and bool(is_mixed or is_no_word) and not re.search(r"[\s{,]|\.[a-z]{3,7}$", text)


def _is_path(value: str) -> bool:
    """A key in base64 may start with a slash too, but has no folder that exists."""
    return value.startswith(("~/", "./", "../")) or (
        value.startswith("/") and os.path.exists(f"/{value.split('/')[1]}")
    )


def _is_distinctive(secret: str) -> bool:
    return (
        len(secret) >= (_UNMISTAKABLE - 2 if secret.isdigit() else _SHORTEST) and secret.lower() not in _ORDINARY_WORDS
    )


def _expressions(secrets: Iterable[str], only_whole: bool = False) -> list[str]:
    forms = {form for each in secrets for form in (each, unquote(each), repr(each)[1:-1], json.dumps(each)[1:-1])}
    return [_expression(form, only_whole) for form in sorted(forms, key=len, reverse=True)]


@lru_cache(maxsize=1024)
def _expression(form: str, only_whole: bool) -> str:
    spelt = list(map(_any_spelling, form))
    if len(form) < _UNMISTAKABLE:
        return rf"(?<![^\W_]){''.join(spelt)}(?![^\W_])"
    if not only_whole and len(form) >= _TOKEN_LENGTH and re.fullmatch(r"[\w+/.-]+=*", form):
        # A message may quote only the start of a long value.
        return rf"{''.join(spelt[:_CUT_LENGTH])}(?:{''.join(spelt[_CUT_LENGTH:])}|[\w+/-]*)"
    return "".join(spelt)


def _any_spelling(char: str) -> str:
    """Each encoder of URLs, JSON and HTML escapes its own choice of characters, and a text may pass through two."""
    if char.isascii() and char.isalnum():
        return char
    code = ord(char)
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in os.fsencode(char))
    escapes = rf"(?i:{in_url}|\\\\?u{code:04x}|&#0*{code};|&#x0*{code:x};)"
    plain = "[ +]" if char in " +" else re.escape(char)
    named = [html.escape(char)] if char in '&<>"' else []
    return rf"(?:{'|'.join([escapes, *named, plain])}|\\{{1,3}}{plain})"
