"""Small real images and documents."""

import base64
import io

from PIL import Image


def picture(colour, size=(40, 30), form="PNG", **options):
    saved = io.BytesIO()
    Image.new("RGB", size, colour).save(saved, form, **options)
    return saved.getvalue()


def pdf(pages=1):
    more = [Image.new("RGB", (8, 8))] * (pages - 1)
    return picture("white", form="PDF", save_all=True, append_images=more)


def encoded(data):
    return base64.b64encode(data).decode()


def data_url(data, media_type="image/png"):
    return f"data:{media_type};base64,{encoded(data)}"


def colour_of(data):
    return Image.open(io.BytesIO(data)).convert("RGB").getpixel((0, 0))
