"""A smaller copy of an image, by Pillow."""

import io
import math
import struct
from contextlib import suppress

from stategate.errors import import_extra

_ORIENTATION = 0x0112
_PIXELS = 4_000_000  # about the most that a model looks at. Even noise then fits the size limit.


def scaled_down(data: bytes, sides: tuple[int, int], longest_side: int) -> bytes:
    """An upright JPEG on white. It goes by area, so that a long screenshot can still be read."""
    pillow, operations = (import_extra(f"PIL.{x}", "images") for x in ("Image", "ImageOps"))
    try:
        image = pillow.open(io.BytesIO(data))
    except pillow.DecompressionBombError as error:
        raise ValueError(error) from None
    if image.size != sides:  # a frame may be far larger than the header that was checked
        raise ValueError("its header and its content differ in size")
    share = min(1, math.sqrt(_PIXELS / math.prod(image.size)), longest_side / max(image.size))
    size = tuple(max(1, int(side * share)) for side in image.size)
    image.draft(None, size)
    if image.mode == "I;16":  # converting would clip it to white
        image = image.point(lambda shade: shade / 256)
    image = image.convert("RGBA").resize(size, pillow.Resampling.LANCZOS)
    turn = None
    with suppress(SyntaxError, struct.error):
        turn = image.getexif().get(_ORIENTATION)
    image = image.copy()
    image.info = {}  # Pillow would write the metadata anew, and fails on many a camera's
    image.getexif()[_ORIENTATION] = turn
    image = operations.exif_transpose(image)
    page, saved = pillow.new("RGB", image.size, "white"), io.BytesIO()
    page.paste(image, mask=image)
    page.save(saved, "JPEG", quality=85)
    return saved.getvalue()
