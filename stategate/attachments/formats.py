"""What a file is, by its content, and the most tokens that a model is likely to count for it."""

import re
import zlib
from collections.abc import Iterator
from typing import Literal

from stategate.attachments.images import sides_of
from stategate.attachments.scaling import scaled_down
from stategate.errors import InputError, Refusal, SetupError

Type = Literal["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"]

# The lowest that OpenAI, Anthropic, Gemini or Bedrock states.
MAX_IMAGE_BYTES, MAX_PDF_BYTES = 3_750_000, 4_500_000
MAX_SIDE, MAX_PAGES = 8000, 100
MAX_ORIGINAL_BYTES, MAX_PIXELS = 50_000_000, 80_000_000  # of an image that is to be scaled down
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
_ENCRYPTED = re.compile(rb"/Encrypt\s*(\d+\s+\d+\s+R|<<)")
_DAMAGED = "the image is damaged or cut short. Save it again"


class Unfit(InputError, Refusal):
    """In a tool's body it refuses the call, since no retry would mend the file."""


def fitted(data: bytes) -> tuple[bytes, Type, int]:
    """The content to keep, which is smaller for a large image, with its type and its tokens."""
    kind = next((k for k, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)
    if kind is None and _HEIC.match(data):
        raise Unfit(
            "it is a HEIC photo, which few models read. Export it as JPEG, or on an iPhone "
            "choose Settings > Camera > Formats > Most Compatible"
        )
    if kind is None:
        raise Unfit("it is no PNG, JPEG, GIF, WebP or PDF. Save it as one of these")
    limit = MAX_PDF_BYTES if kind == "application/pdf" else MAX_ORIGINAL_BYTES
    if len(data) > limit:
        raise Unfit(f"it is over the limit of {limit / 1e6:g} MB. Send a smaller copy")
    return (data, kind, _pdf_tokens(data)) if kind == "application/pdf" else _image(kind, data)


def _image(kind: Type, data: bytes) -> tuple[bytes, Type, int]:
    width, height = sides_of(kind, data)
    if not (pixels := width * height):
        raise Unfit(_DAMAGED)
    if pixels > MAX_PIXELS:
        raise Unfit(
            f"it is {width} by {height} pixels. Scale it down to {MAX_PIXELS / 1e6:g} megapixels"
        )
    if len(data) <= MAX_IMAGE_BYTES and max(width, height) <= MAX_SIDE:
        return data, kind, max(_LEAST_TOKENS, min(_MOST_TOKENS, pixels // _PIXELS_PER_TOKEN))
    try:
        smaller = scaled_down(data, (width, height), MAX_SIDE)
    except SetupError as error:
        raise Unfit(
            f"it is over {MAX_IMAGE_BYTES / 1e6:g} MB or {MAX_SIDE} pixels a side. Send a smaller "
            f"copy, or have it scaled down: {error}"
        ) from None
    except (OSError, SyntaxError, ValueError):  # Pillow's words for a broken file
        raise Unfit(_DAMAGED) from None
    return _image("image/jpeg", smaller)


def _pdf_tokens(data: bytes) -> int:
    # One that is made for the web has an early end mark too, with objects after it.
    _, end, rest = data.rpartition(b"%%EOF")
    if not end or _OBJECT_OR_PAGE.search(rest):
        raise Unfit("the PDF is cut short. Download or save it again")
    if _ENCRYPTED.search(data):
        raise Unfit("the PDF is locked. Print it to a new PDF, without a password")
    pages = sum(map(_pages_in, (data, *_object_streams(data))))
    if not pages:
        raise Unfit("the PDF is damaged. Print it to a new PDF")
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
            raise Unfit("the PDF unpacks to too much. Print it to a new PDF")
        yield unpacked
