import io
import random

import pytest
from PIL import Image

from dsh.core import images


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def opened(picture):
    return Image.open(io.BytesIO(picture.data))


@pytest.mark.parametrize(
    ("mode", "kind"), [("1", "PNG"), ("LA", "PNG"), ("P", "GIF"), ("CMYK", "JPEG"), ("RGBA", "WEBP")]
)
def test_each_format_gives_an_image_of_its_stated_type(mode, kind):
    data = saved(Image.new(mode, (30, 20)), kind)
    picture = images.prepare(data)
    assert images.is_image(data)
    assert (opened(picture).size, opened(picture).get_format_mimetype()) == ((30, 20), picture.media_type)


def test_noise_is_brought_within_the_limits():
    noise = Image.frombytes("RGB", (1200, 1200), random.Random(1).randbytes(1200 * 1200 * 3))
    picture = images.prepare(saved(noise, "PNG", compress_level=0))
    assert len(picture.data) <= images.MAX_BYTES
    assert picture.size[0] * picture.size[1] <= images.MAX_PIXELS


def test_a_photo_is_turned_upright_and_loses_its_metadata():
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "canary"})
    picture = images.prepare(saved(Image.new("RGB", (40, 10)), "JPEG", exif=exif, comment="canary"))
    assert picture.size == picture.original_size == opened(picture).size == (10, 40)
    assert b"canary" not in picture.data


def test_sixteen_bit_grey_keeps_its_shade():
    picture = images.prepare(saved(Image.new("I;16", (2, 2), 100 * 257), "PNG"))
    assert opened(picture).getpixel((0, 0)) == (100, 100, 100)


def test_too_many_pixels_are_refused():
    with pytest.raises(images.ImageError, match="9000x9000 pixels is too large"):
        images.prepare(saved(Image.new("1", (9000, 9000)), "PNG"))
