"""JPEG, PNG, TIFF, BMP and WebP as 8-bit sRGB, the way a viewer shows them."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageCms, ImageOps

from lithoscope.arrays import Pixels
from lithoscope.errors import InputError
from lithoscope.limits import Limits, check_pixels, too_many_pixels

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_REDUCED_RESOLUTION = 254  # TIFF's NewSubfileType tag, whose lowest bit marks a thumbnail


class RasterFrames:
    def __init__(self, data: bytes, limits: Limits) -> None:
        self._limits = limits
        with decoder_errors("image", limits):
            self._image = Image.open(io.BytesIO(data), formats=_FORMATS)
            check_pixels(*self._image.size, limits)
            self._pages = _pages(self._image)
        self.count = len(self._pages)

    def read(self, index: int) -> Pixels:
        with decoder_errors("image", self._limits):
            self._image.seek(self._pages[index])
            check_pixels(*self._image.size, self._limits)
            self._image.load()
            return _to_rgb(ImageOps.exif_transpose(self._image))


@contextmanager
def decoder_errors(what: str, limits: Limits) -> Iterator[None]:
    """Replace whatever a decoder raises, since its own message may quote the file."""
    try:
        yield
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_many_pixels(limits) from None
    except Exception:
        raise InputError("damaged", f"The {what} is truncated or damaged, and cannot be decoded.") from None


def _pages(image: Image.Image) -> list[int]:
    """The pages that are frames, as opposed to the previews that cameras add."""
    pages = [0]
    for page in range(1, 1 if image.format == "MPO" else getattr(image, "n_frames", 1)):
        if image.format == "TIFF":
            image.seek(page)
            if image.getexif().get(_REDUCED_RESOLUTION, 0) & 1:
                continue
        pages.append(page)
    return pages


def _to_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise InputError(
            "unsupported_encoding", "32-bit samples have no agreed white: save the image with 8 or 16 bits."
        )
    profile = image.info.get("icc_profile")
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
    if image.mode != "CMYK":
        image = image.convert("RGB")
    pixels = np.array(to_srgb(image, profile))
    # Colour is evidence, so partial transparency does not dim it. What is wholly transparent is
    # surround, unless everything is: capture cards leave an unused alpha channel at zero.
    if alpha is not None and alpha.any():
        pixels[alpha == 0] = 0
    return pixels


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Apply an embedded colour profile to an RGB or CMYK image. Viewers ignore a broken one too."""
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(source):
                target = ImageCms.createProfile("sRGB")
                image = ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
        except (OSError, ImageCms.PyCMSError):
            pass
    return image.convert("RGB")
