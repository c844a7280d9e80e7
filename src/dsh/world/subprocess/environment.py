"""Keeping credentials out of the environment that commands get."""

from collections.abc import Callable, Mapping


def split(env: Mapping[str, str], is_secret: Callable[[str, str], bool]) -> tuple[dict[str, str], dict[str, str]]:
    """What commands get, and what is withheld."""
    withheld = {name: value for name, value in env.items() if name == "SSH_AUTH_SOCK" or is_secret(name, value)}
    return {name: value for name, value in env.items() if name not in withheld}, withheld
