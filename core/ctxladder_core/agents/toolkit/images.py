"""Looks at an inline image. One that a model's API cannot decode makes every later request fail."""

import io
import warnings

import msgspec

from ctxladder_core.conversation.entry import IMAGE, NOTE, OWN_TEXT, Kind, Picture

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


def data_url(media_type: str, data: str) -> str:
    """The body of an image entry."""
    return f"data:{media_type};base64,{data}"


def image_data(url: str) -> str:
    """The base64 in the body of an image entry, without any line breaks."""
    data = url.partition(",")[2]
    return "".join(data.split()) if "\n" in data or " " in data else data


def inspect_image(url: str) -> Picture:
    """Return the real type and size of an image, or an empty Picture if it is damaged."""
    # Most sessions have no image, and need not wait for this. Unless it has WebP, Pillow loads every format.
    from PIL import Image, WebPImagePlugin  # noqa: F401

    try:
        data = io.BytesIO(msgspec.convert(image_data(url), bytes))
        with warnings.catch_warnings(action="ignore"), Image.open(data, formats=_FORMATS) as image:
            picture = Picture("image/jpeg" if image.format == "MPO" else f"image/{image.format}".lower(), *image.size)
            if image.format == "JPEG":
                # It has no checksums, so only decoding finds that it is cut off. An eighth of the size is quick.
                image.draft("L", (1, 1))
                image.load()
            else:
                image.verify()
    except Exception:  # Pillow raises many unrelated types on damaged data.
        return Picture()
    return picture


def image_piece(url: str) -> tuple[Kind, str]:
    """An inline image; or for one that is only linked, which no target would fetch, a note."""
    return (IMAGE, url) if url.startswith("data:") else (NOTE, f"{OWN_TEXT}: an image stood here, given as {url}]")
