"""A file's type, limits and tokens follow from its content."""

import struct

import pytest

from stategate import Attachment, InputError
from tests.attachments.files import pdf, png

JPEG = b"\xff\xd8\xff\xe1\x00\x06\xff\xc0\0\0\xff\xff\xc2\x00\x11\x08" + struct.pack(
    ">HH", 1000, 1500
)
WEBP = b"RIFF\n\0\0\0WEBP"
KNOWN = [
    (png(), "image/png", 1200),
    (png(0, 3000, 2000), "image/png", 5000),
    (JPEG, "image/jpeg", 2000),
    (b"GIF89a" + struct.pack("<HH", 1500, 1000), "image/gif", 2000),
    (WEBP + b"VP8 " + bytes(10) + struct.pack("<HH", 1500, 1000), "image/webp", 2000),
    (WEBP + b"VP8L" + bytes(5) + struct.pack("<I", 1499 | 999 << 14), "image/webp", 2000),
    (WEBP + b"VP8X" + bytes(8) + b"\xdb\x05\0\xe7\x03\0", "image/webp", 2000),
    (pdf(3), "application/pdf", 12_000),
    (pdf(0) + b"4 0 obj<</Type/Page>> 5 0 obj<</Type/Page>>\n" * 3, "application/pdf", 8000),
    (pdf(100, packed=True), "application/pdf", 400_000),
]
UNFIT = [
    (b"", "no PNG"),
    (b"<svg xmlns='http://www.w3.org/2000/svg'/>", "no PNG"),
    (b"<html>%PDF-1.7 /Type /Page", "no PNG"),
    (b"\0\0\0\x18ftypheic" + bytes(5_000_000), "Export it as JPEG"),
    (png()[:18], "damaged"),
    (JPEG[:9], "damaged"),
    (png(0, 8001, 1), "Scale it down"),
    (png().ljust(3_750_001), "3.75 MB"),
    (pdf(1).ljust(4_500_001), "4.5 MB"),
    (pdf(0), "damaged or locked"),
    (pdf(101, packed=True), "101 pages"),
    (pdf(2_000_000, packed=True), "unpacks to too much"),
]


@pytest.mark.parametrize(("data", "kind", "tokens"), KNOWN, ids=range(len(KNOWN)))
def test_the_content_decides(data, kind, tokens):
    file = Attachment.from_bytes(data, "photo.svg")
    assert (file.type, file.size, file.tokens) == (kind, len(data), tokens)
    assert set(file.model_dump()) == {"id", "type", "size", "tokens", "name"}


@pytest.mark.parametrize(("data", "why"), UNFIT, ids=range(len(UNFIT)))
def test_an_unfit_file_is_refused_with_its_fix(tmp_path, data, why):
    (tmp_path / "mug.png").write_bytes(data)
    with pytest.raises(InputError, match=f"'mug.png' is refused: .*{why}"):
        Attachment.from_path(tmp_path / "mug.png")
