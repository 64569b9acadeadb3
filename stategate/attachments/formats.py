"""What a file is, by its content, and the most tokens that a model is likely to count for it."""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import Literal

from stategate.errors import InputError, Refusal

Type = Literal["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"]

# The lowest that OpenAI, Anthropic, Gemini or Bedrock states.
MAX_IMAGE_BYTES, MAX_PDF_BYTES = 3_750_000, 4_500_000
MAX_SIDE, MAX_PAGES = 8000, 100
# Providers charge a flat rate for a small image, and scale a large one down.
_PIXELS_PER_TOKEN, _LEAST_TOKENS, _MOST_TOKENS = 750, 1200, 5000
_PAGE_TOKENS = 4000  # its text and its picture
_MOST_UNPACKED = 32_000_000
_SIGNATURES: dict[Type, bytes] = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"(\xef\xbb\xbf)?\s{0,16}%PDF-",
}
_HEIC = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", re.DOTALL)
_OBJECT_OR_PAGE = re.compile(rb"(?<!\d)(\d{1,10}) \d{1,5} obj\b|/Type\s*/Page\b")
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class Unfit(InputError, Refusal):
    """In a tool's body it refuses the call, since no retry would mend the file."""


def examine(data: bytes) -> tuple[Type, int]:
    """Its type and its tokens."""
    kind = next((k for k, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)
    if kind is None and _HEIC.match(data):
        raise Unfit(
            "it is a HEIC photo, which few models read. Export it as JPEG, or on an iPhone "
            "choose Settings > Camera > Formats > Most Compatible"
        )
    if kind is None:
        raise Unfit("it is no PNG, JPEG, GIF, WebP or PDF. Save it as one of these")
    limit = MAX_PDF_BYTES if kind == "application/pdf" else MAX_IMAGE_BYTES
    if len(data) > limit:
        raise Unfit(f"it is over the limit of {limit / 1e6:g} MB. Send a smaller copy")
    return kind, _pdf_tokens(data) if kind == "application/pdf" else _image_tokens(kind, data)


def _image_tokens(kind: Type, data: bytes) -> int:
    try:
        width, height = _sides(kind, data)
    except (struct.error, IndexError):
        width = height = 0
    if not (width and height):
        raise Unfit("the image is damaged or cut short. Save it again")
    if max(width, height) > MAX_SIDE:
        raise Unfit(f"it is {width} by {height} pixels. Scale it down to {MAX_SIDE} a side")
    return max(_LEAST_TOKENS, min(_MOST_TOKENS, width * height // _PIXELS_PER_TOKEN))


def _sides(kind: Type, data: bytes) -> tuple[int, ...]:
    if kind == "image/png":
        return struct.unpack_from(">II", data, 16)
    if kind == "image/gif":
        return struct.unpack_from("<HH", data, 6)
    return _jpeg_sides(data) if kind == "image/jpeg" else _webp_sides(data)


def _jpeg_sides(data: bytes) -> tuple[int, ...]:
    at = 2
    while data[at] == 0xFF:
        if data[at + 1] in _FRAMES:
            return struct.unpack_from(">HH", data, at + 5)[::-1]
        is_padding = data[at + 1] == 0xFF
        at += 1 if is_padding else 2 + struct.unpack_from(">H", data, at + 2)[0]
    return 0, 0


def _webp_sides(data: bytes) -> tuple[int, ...]:
    if data[12:16] == b"VP8X":
        return tuple(1 + int.from_bytes(x, "little") for x in struct.unpack_from("3s3s", data, 24))
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return 1 + (bits & 0x3FFF), 1 + (bits >> 14 & 0x3FFF)
    return tuple(each & 0x3FFF for each in struct.unpack_from("<HH", data, 26))


def _pdf_tokens(data: bytes) -> int:
    pages = sum(map(_pages_in, (data, *_object_streams(data))))
    if not pages:
        raise Unfit("the PDF is damaged or locked. Print it to a new PDF, without a password")
    if pages > MAX_PAGES:
        raise Unfit(f"it has {pages:,} pages, and the limit is {MAX_PAGES}. Send those that matter")
    return pages * _PAGE_TOKENS


def _pages_in(part: bytes) -> int:
    """Signing, rotating or annotating appends a page again, under the same object number."""
    pages: set[bytes | int] = set()
    number = None
    for found in _OBJECT_OR_PAGE.finditer(part):
        if not found[1]:
            pages.add(number or found.start())
        number = found[1]
    return len(pages)


def _object_streams(data: bytes) -> Iterator[bytes]:
    """Most PDFs keep their pages in these, compressed."""
    room = _MOST_UNPACKED
    for part in data.split(b"endstream"):
        packed = part.partition(b"/ObjStm")[2].partition(b"stream")[2].lstrip(b"\r\n")
        try:
            unpacked = zlib.decompressobj().decompress(packed, room)
        except zlib.error:
            unpacked, room = b"", room - min(room, 1000 * len(packed))  # what it may have unpacked
        if (room := room - len(unpacked)) <= 0:
            raise Unfit("the PDF is locked or unpacks to too much. Print it to a new PDF")
        yield unpacked
