"""The options of the `compaction` row."""

from typing import Annotated

import msgspec

from cordis import Options


class Config(Options):
    #: Compact before a step once the window is this full. At 1, only an overflow or `/compact` does.
    threshold: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.8
    #: The share of the window that the newest messages keep, word for word.
    keep: Annotated[float, msgspec.Meta(ge=0, le=0.5)] = 0.16
    #: A tool result with more characters keeps only its first half and its last eighth of that many.
    prune_above: Annotated[int, msgspec.Meta(ge=1000)] = 8192
    #: The most that one request holds of images: their number, and their bytes in base64.
    max_images: Annotated[int, msgspec.Meta(ge=1)] = 100
    max_image_bytes: Annotated[int, msgspec.Meta(ge=1)] = 20_000_000
