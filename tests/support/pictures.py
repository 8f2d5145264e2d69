"""Pictures, and files of them."""

import io
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageCms

from lithoscope.bundle.folder import DEMO, Bundle, read_bundle
from lithoscope.bundle.manifest import Thresholds
from lithoscope.engine import Engine
from lithoscope.image.geometry import resize
from lithoscope_training.phantoms.scene import render

SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# Red and blue change places, under sRGB's own name.
SWAPPED_PROFILE = SRGB_PROFILE.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


def phantom(labels, number):
    return _phantom(tuple(labels), number)


@cache
def _phantom(labels, number):
    return render(np.random.default_rng([4242, number, *"".join(labels).encode()]), labels)


def tiled_demo():
    """The demo, made to cover a frame with tiles as a model of patches does, and to doubt none of them."""
    bundle = read_bundle(DEMO)
    preprocessing, calibration = bundle.manifest.preprocessing, bundle.manifest.calibration
    changes = {
        "preprocessing": preprocessing.model_copy(update={"tiling": "patches"}),
        "calibration": calibration.model_copy(update={"thresholds": Thresholds()}),
    }
    return Engine(Bundle(bundle.manifest.model_copy(update=changes), bundle.files), "cpu")


def encode(picture, format="PNG", **options):
    stream = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(
        stream, format, **options
    )
    return stream.getvalue()


def with_orientation(picture, orientation, format="PNG"):
    """A file whose stored pixels are turned, and whose EXIF tag turns them back."""
    turn = Image.Transpose
    undo = {2: turn.FLIP_LEFT_RIGHT, 3: turn.ROTATE_180, 4: turn.FLIP_TOP_BOTTOM, 5: turn.TRANSPOSE}
    undo |= {6: turn.ROTATE_90, 7: turn.TRANSVERSE, 8: turn.ROTATE_270}
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(Image.fromarray(picture).transpose(undo[orientation]), format, exif=exif, lossless=True)


def swatches():
    """Six flat colours, 48 × 96: a wrong colour transform or turn cannot go unseen."""
    colours = [
        [(200, 40, 30), (30, 180, 60), (40, 50, 210)],
        [(230, 200, 40), (120, 70, 30), (240, 240, 240)],
    ]
    return np.array(colours, np.uint8).repeat(32, axis=1).repeat(24, axis=0)


@cache
def view(*labels):
    """A phantom at one size for all, as the frames of a video need it."""
    frame = phantom(labels, 1).frame
    return resize(np.pad(frame, ((0, 0), (0, 1280 - frame.shape[1]), (0, 0))), 848, 480)


def write_video(path, frames, codec="mp4v", rate=25):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), rate, frames[0].shape[1::-1])
    assert writer.isOpened()
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def centre(box):
    return box.y + box.height // 2, box.x + box.width // 2
