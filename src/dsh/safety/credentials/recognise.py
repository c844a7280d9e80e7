"""Telling credentials from other variables, and which of them are safe to replace wherever they appear."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

_SECRET_WORDS = {"SECRET", "SECRETS", "TOKEN", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS"}
_SECRET_ENDINGS = ("TOKEN", "SECRET", "PASSWORD", "PASSWD", "APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY")
#: These mean a secret only at the end of a longer name: not in `PWD`, `KEY_LAYOUT` or `SSH_AUTH_SOCK`.
_SECRET_LAST_WORDS = {"KEY", "KEYS", "PASS", "PWD", "PAT", "AUTH", "AUTHORIZATION", "COOKIE"}
#: These end the name of something that is about a secret, but is none.
_HARMLESS_LAST_WORDS = {"FILE", "PATH", "DIR", "URL", "HELPER", "BACKEND", "ENABLED", "LIMIT", "COUNT", "TTL", "NAME"}
_HARMLESS_WORDS = {"PUBLIC", "PUBLISHABLE"}

_URL_PASSWORD = r"://[^/\s:@]*:([^/\s@]+)@"
_PASSWORD_FIELD = r"(?i)(?:^|[;?&\s])(?:password|pwd|accountkey)=([^;&\s]+)"
_TOKEN = (
    r"(?<![\w-])(?:sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|(?:gh[pousr]|github_pat|npm|hf|gsk)_\w{30,}"
    r"|(?:glpat|pypi|xai|xox[abeprs])-[\w-]{20,}|A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{35}|eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]+)"
)
#: Something that every match of the patterns above holds. Most values have none, and so need no pattern compiled.
_HINTS = (
    "@", "=", "sk-", "k_", "gh", "github_pat", "npm_", "hf_", "glpat", "pypi-", "xai-", "xox", "IA", "AIza", "eyJ",
)  # fmt: skip


def secret_name(name: str) -> bool:
    words = [word for word in re.split(r"[^A-Z0-9]+", name.upper()) if word and not word.isdigit()]
    if name.upper().endswith(("WEBHOOK", "WEBHOOK_URL")):  # Whoever has the address can post to it.
        return True
    if not words or words[-1] in _HARMLESS_LAST_WORDS or _HARMLESS_WORDS.intersection(words):
        return False
    if name.startswith("GIT_CONFIG_KEY_"):  # It names a setting of git's, and git fails without it.
        return False
    if len(words) > 1 and words[-1] in _SECRET_LAST_WORDS:
        return True
    return any(word in _SECRET_WORDS or word.endswith(_SECRET_ENDINGS) for word in words) or "_API_KEY" in name.upper()


def secrets_in(value: str) -> Iterator[str]:
    """The parts of a value that are credentials by their shape."""
    if "PRIVATE KEY-----" in value:
        yield value
    if len(value) >= 8 and any(hint in value for hint in _HINTS):
        for password in re.findall(_URL_PASSWORD, value) + re.findall(_PASSWORD_FIELD, value):
            yield from (password, unquote(password))
        yield from (token for token in re.findall(_TOKEN, value) if token_like(token))


def token_like(value: str) -> bool:
    """Whether a value is unlike anything in ordinary text, as `postgres`, `password123` and `/run/key` are not."""
    if len(value) < 8 or re.match(r"[~.]?/[\w.-]{1,15}/|\w+://", value):
        return False
    if value.isdigit():
        return len(value) >= 16
    if re.fullmatch(r"[A-Za-z_. -]*\d{0,3}", value):
        return len(value) >= 20 and len(re.findall(r"[a-z][A-Z]", value)) >= 3
    return True


def real_key(key: str) -> bool:
    """Whether what was given as a key is one, and not a stand-in for a local server such as `ollama`."""
    return len(key) >= 20 or (len(key) >= 8 and key.startswith("sk-")) or token_like(key)
