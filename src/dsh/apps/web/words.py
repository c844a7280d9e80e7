"""The app's own words in the page's language. English is the key."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec


def translate(language: str, text: str, values: Mapping[str, object]) -> str:
    text = chinese().get(text, text) if language == "zh" else text
    return text.format_map(values) if values else text


@cache
def chinese() -> dict[str, str]:
    return msgspec.json.decode(Path(__file__).with_name("zh.json").read_bytes(), type=dict[str, str])
