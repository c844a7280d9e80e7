"""Images are checked and shrunk as they enter a session: one that a provider refuses would fail every later request."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

import msgspec

from cordis import CordisError
from dsh.core.llm import Image
from dsh.core.session import Session

if TYPE_CHECKING:
    from PIL.Image import Image as Bitmap

MAX_INPUT_BYTES = 50_000_000
MAX_INPUT_PIXELS = 80_000_000
MAX_EDGE = 1568
MAX_PIXELS = 1_150_000
MAX_BYTES = 1_000_000
_TOO_MANY_PIXELS = f"too large: the limit is {MAX_INPUT_PIXELS // 10**6} megapixels. Make a smaller copy."


class ImageError(CordisError):
    """The bytes are not an image that can be used."""


class Picture(msgspec.Struct, frozen=True):
    """An image within the limits."""

    data: bytes
    media_type: str
    size: tuple[int, int]
    original_size: tuple[int, int]

    @property
    def caption(self) -> str:
        original, shown = ("{}x{}".format(*size) for size in (self.original_size, self.size))
        shrunk = "" if shown == original else f", shown at {shown}"
        return f"an image of {original} pixels{shrunk}."

    def attach(self, session: Session) -> Image:
        """Store it beside the log, and give the block that stands for it in a message."""
        return Image(self.media_type, session.attach(self.data), *self.size)


def is_image(start: bytes) -> bool:
    """Whether a file starts like a PNG, JPEG, GIF or WebP."""
    signatures = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")
    return start.startswith(signatures) or (start.startswith(b"RIFF") and start[8:12] == b"WEBP")


def check_size(size: int) -> None:
    if size > MAX_INPUT_BYTES:
        raise ImageError(f"the image is larger than {MAX_INPUT_BYTES // 10**6} MB. Make a smaller copy.")


def prepare(data: bytes) -> Picture:
    """The first frame, upright, within the limits and without metadata. It blocks. Raises `ImageError`."""
    from PIL.Image import DecompressionBombError

    check_size(len(data))
    try:
        bitmap, original_size, photo = _decode(data)
    except ImageError:
        raise
    except DecompressionBombError:
        raise ImageError(f"the image is {_TOO_MANY_PIXELS}") from None
    except Exception:  # Pillow's decoders raise many kinds.
        raise ImageError("the image is damaged, or is not a PNG, JPEG, GIF or WebP.") from None
    if not photo and len(encoded := _encode(bitmap, "PNG")) <= MAX_BYTES:
        return Picture(encoded, "image/png", bitmap.size, original_size)
    for quality in (85, 60, 30):
        if len(encoded := _encode(_opaque(bitmap), "JPEG", quality=quality)) <= MAX_BYTES:
            break
    return Picture(encoded, "image/jpeg", bitmap.size, original_size)


def _decode(data: bytes) -> tuple[Bitmap, tuple[int, int], bool]:
    """The shrunk bitmap, the size that it had, and whether it is a photograph."""
    from PIL import Image, ImageOps

    with Image.open(io.BytesIO(_without_profile(data)), formats=("PNG", "JPEG", "GIF", "WEBP")) as source:
        width, height = source.size
        if width * height > MAX_INPUT_PIXELS:
            raise ImageError(f"{width}x{height} pixels is {_TOO_MANY_PIXELS}")
        scale = min(1, MAX_EDGE / max(width, height), (MAX_PIXELS / (width * height)) ** 0.5)
        size = max(1, int(width * scale + 1e-6)), max(1, int(height * scale + 1e-6))
        source.draft(None, size)
        # Converting 16-bit grey would clip it to white.
        bitmap = source.point(lambda value: value / 257) if source.mode == "I;16" else source
        bitmap = bitmap.convert("RGBA" if bitmap.has_transparency_data else "RGB")
        bitmap = ImageOps.exif_transpose(bitmap.resize(size, Image.Resampling.LANCZOS, reducing_gap=3))
        bitmap.info.clear()
        upright_size = (width, height) if bitmap.size == size else (height, width)
        return bitmap, upright_size, source.format in ("JPEG", "MPO")


def _without_profile(data: bytes) -> bytes:
    """A PNG's colour profile is dropped anyway. Browsers show one whose checksum is wrong, and Pillow refuses it."""
    start = 8 if data.startswith(b"\x89PNG") else len(data)
    while (kind := data[start + 4 : start + 8]) not in (b"", b"IDAT") and kind.isalpha():
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if kind == b"iCCP":
            return data[:start] + data[end:]
        start = end
    return data


def _opaque(bitmap: Bitmap) -> Bitmap:
    from PIL import Image

    return Image.alpha_composite(Image.new("RGBA", bitmap.size, "white"), bitmap.convert("RGBA")).convert("RGB")


def _encode(bitmap: Bitmap, kind: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    bitmap.save(buffer, kind, **options)
    return buffer.getvalue()
