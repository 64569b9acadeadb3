"""Small images and PDFs."""

import io
import random
import struct
import zlib

from PIL import Image

from stategate import Attachment


def png(shade=0, width=2, height=2):
    def chunk(kind, data):
        return struct.pack(f">I4s{len(data)}sI", len(data), kind, data, zlib.crc32(kind + data))

    rows = zlib.compress((b"\0" + bytes([100 + shade]) * width) * height)
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def noise(*sides):
    return Image.frombytes("RGB", sides, random.Random(0).randbytes(3 * sides[0] * sides[1]))


def pdf(pages, *, packed=False):
    objects = b"<</Type/Pages>>" + b"<< /Type /Page >>" * pages
    if packed:
        objects = b"<</Type/ObjStm>>stream\r\n" + zlib.compress(objects) + b"\nendstream"
    return b"%PDF-1.7\n" + objects + b"\n%%EOF"


def photo(shade=0, *sides):
    return Attachment.from_bytes(png(shade, *sides), f"mug-{shade}.png")


def document(pages, name="bill.pdf"):
    return Attachment.from_bytes(pdf(pages), name)
