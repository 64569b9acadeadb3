"""A file's type, limits and tokens follow from its content."""

import io
import struct
import sys
from dataclasses import dataclass

import pytest
from PIL import Image

from stategate import Attachment, Fact, InputError
from stategate.attachments.attachment import carried_by
from tests.attachments.files import noise, pdf, photo, png, saved

GREY = Image.new("L", (1500, 1000), 100)
JPEG = saved(GREY, "JPEG")
KNOWN = [
    (png(), "image/png", 1200),
    (png(0, 3000, 2000), "image/png", 5000),
    (JPEG, "image/jpeg", 2000),
    (JPEG + b"the video of a motion photo", "image/jpeg", 2000),
    (saved(GREY, "GIF"), "image/gif", 2000),
    (saved(GREY, "WEBP", method=0), "image/webp", 2000),
    (saved(GREY, "WEBP", method=0, lossless=True), "image/webp", 2000),
    (saved(GREY, "WEBP", method=0, xmp=b"<x/>"), "image/webp", 2000),
    (pdf(1) + bytes(2000), "application/pdf", 4000),
    (pdf(3), "application/pdf", 12_000),
    (pdf(0) + b"4 0 obj<</Type/Page>> 5 0 obj<</Type/Page>>\n%%EOF\n" * 3, "application/pdf", 8000),
    (pdf(100, packed=True), "application/pdf", 400_000),
]
UNFIT = [
    (b"", "no PNG"),
    (b"<svg xmlns='http://www.w3.org/2000/svg'/>", "no PNG"),
    (b"<html>%PDF-1.7 /Type /Page", "no PNG"),
    (b"\0\0\0\x18ftypheic" + bytes(5_000_000), "Export it as JPEG"),
    (png()[:18], "damaged"),
    (JPEG[:9], "damaged"),
    (png().replace(b"IDAT", b"IDAX"), "damaged"),
    (b"\xff\xd8\xff\xc0\0\x07\x08\x23\x28\x23\x28\xff\xda\xff\xd9", "9000 by 9000 pixels"),
    (b"\xff\xd8\xff\xc0\0\x07\x08\x00\x28\x23\x28\xff\xda\xff\xd9", "damaged"),
    (pdf(1).ljust(4_500_001), "4.5 MB"),
    (pdf(0), "damaged"),
    (pdf(2)[:-5], "cut short"),
    (pdf(2) + b"\n7 0 obj<</Length", "cut short"),
    (pdf(2) + b"\ntrailer<</Encrypt 9 0 R>>\n%%EOF", "without a password"),
    (pdf(2) + b"\ntrailer<</Encrypt<</V 2>>>>\n%%EOF", "without a password"),
    (pdf(101, packed=True), "101 pages"),
    (pdf(2_000_000, packed=True), "unpacks to too much"),
]


@pytest.mark.parametrize(("data", "kind", "tokens"), KNOWN, ids=range(len(KNOWN)))
def test_the_content_decides(data, kind, tokens):
    file = Attachment.from_bytes(data, "photo.svg")
    assert (file.type, file.size, file.tokens) == (kind, len(data), tokens)
    assert set(file.model_dump()) == {"id", "type", "size", "tokens"}
    assert file.content == data


@pytest.mark.parametrize(("data", "why"), UNFIT, ids=range(len(UNFIT)))
def test_an_unfit_file_is_refused_with_its_fix(tmp_path, data, why):
    (tmp_path / "mug.png").write_bytes(data)
    with pytest.raises(InputError, match=f"refused: .*{why}.*\nThe file is 'mug.png'"):
        Attachment.from_path(tmp_path / "mug.png")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("JPEG", {"comment": saved(noise(2, 2), "JPEG")}),  # as a thumbnail, with its own end
        ("JPEG", {"progressive": True}),
        ("PNG", {}),
        ("GIF", {"save_all": True, "append_images": [noise(9, 8)], "duration": 50}),
        ("WEBP", {}),
    ],
)
def test_an_image_is_refused_wherever_it_is_cut(kind, options):
    whole = saved(noise(12, 12), kind, **options)
    assert Attachment.from_bytes(whole).content == whole
    for length in range(12, len(whole)):
        with pytest.raises(InputError, match="cut short"):
            Attachment.from_bytes(whole[:length])


def scaled(data):
    file = Attachment.from_bytes(data)
    assert (file.type, file.size) == ("image/jpeg", len(file.content))
    assert file.size <= 3_750_000
    return Image.open(io.BytesIO(file.content))


def test_a_phone_photo_is_scaled_down_and_upright():
    exif = Image.Exif()
    exif[0x0112], exif[0x0110] = 6, "A phone"  # held upright, and its model
    image = scaled(saved(noise(2800, 2100), "JPEG", quality=95, exif=exif))
    assert (image.size, dict(image.getexif())) == ((1732, 2309), {})


def test_odd_metadata_spoils_no_photo():
    exif = Image.Exif()
    exif[0x0112], exif[0x011A] = 6, 72.0
    as_text = exif.tobytes().replace(b"\x01\x1a\0\x05", b"\x01\x1a\0\x02")
    wide = Image.new("L", (16_000, 20))
    assert scaled(saved(wide, "JPEG", exif=as_text)).size == (10, 8000)
    assert scaled(saved(wide, "JPEG", exif=b"Exif\0\0nonsense")).size == (8000, 10)


def test_a_name_may_begin_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~scan.png").write_bytes(png())
    assert Attachment.from_path("~scan.png").name == "~scan.png"


@pytest.mark.parametrize(
    ("mode", "colour", "shade"), [("RGBA", 0, 255), ("I;16", 25_600, 100), ("1", 0, 0)]
)
def test_a_long_image_keeps_its_looks_and_its_id(mode, colour, shade):
    data = saved(Image.new(mode, (20, 16_000), colour), "PNG")
    image = scaled(data)
    assert (image.size, image.getpixel((5, 5))) == ((10, 8000), (shade,) * 3)
    assert Attachment.from_bytes(data).id == Attachment.from_bytes(data).id


@pytest.mark.parametrize("side", [9100, 65_535])
def test_a_frame_that_is_larger_than_its_header_says_is_not_unpacked(side):
    frame = b"," + struct.pack("<4HB", 0, 0, side, side, 0) + b"\x02\x02D\x01\0"
    data = b"GIF89a" + struct.pack("<2H3B", 9000, 1, 0, 0, 0) + frame + b";"
    with pytest.raises(InputError, match="damaged"):
        Attachment.from_bytes(data)


def test_without_the_extra_a_large_image_is_refused_with_its_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    assert Attachment.from_bytes(JPEG.ljust(3_750_000)).size == 3_750_000
    with pytest.raises(InputError, match=r"over 3.75 MB.*the 'images' extra.*Install it"):
        Attachment.from_bytes(JPEG.ljust(3_750_001))
    with pytest.raises(InputError, match="limit of 50 MB"):
        Attachment.from_bytes(JPEG.ljust(50_000_001))


def test_a_file_in_a_dataclass_is_carried():
    @dataclass
    class Evidence:
        photos: list[Attachment]

    class Claim(Fact):
        evidence: Evidence

    assert carried_by(Claim(evidence=Evidence([mug := photo()]))) == (mug,)
