"""A whole picture with a harmless flaw is read, a truncated one is refused, and our own faults stay ours."""

import errno
import struct
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image, PngImagePlugin
from pydicom import uid
from pydicom.encaps import get_frame

from lithoscope import InputError, Limits, LithoscopeError
from lithoscope.media.sources import read_frame
from support.dicoms import compressed, dataset, to_bytes
from support.pictures import SRGB_PROFILE, SWAPPED_PROFILE, encode, swatches

PICTURE = swatches()
NOISE = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
YBR = np.asarray(Image.fromarray(PICTURE).convert("YCbCr"))
JPEG = encode(PICTURE, "JPEG", quality=98, subsampling=0)
SAMPLES = Path(pydicom.__file__).with_name("data") / "test_files"


def read(file, frame=None):
    return read_frame(file if isinstance(file, bytes) else to_bytes(file), Limits(), frame)


def refusal(file):
    with pytest.raises(InputError) as caught:
        read(file)
    return caught.value


def without(*keywords):
    ds = dataset(PICTURE)
    for keyword in keywords:
        delattr(ds, keyword)
    return ds


def in_dicom(stream, photometric="YBR_FULL_422", syntax=uid.JPEGBaseline8Bit, **attributes):
    return to_bytes(compressed(PICTURE, stream, syntax, photometric, **attributes))


def codestream(syntax, picture=PICTURE):
    ds = dataset(picture)
    ds.compress(syntax)
    return get_frame(ds.PixelData, 0).removesuffix(b"\0")


def with_wrong_offset():
    ds = compressed(PICTURE, JPEG, uid.JPEGBaseline8Bit, "YBR_FULL_422")
    ds.PixelData = ds.PixelData[:4] + struct.pack("<II", 4, 90) + ds.PixelData[8:]
    return ds


def png_with(chunk, content, picture=PICTURE):
    info = PngImagePlugin.PngInfo()
    info.add(chunk, content)
    return encode(picture, pnginfo=info)


HARMLESS = {
    "no planar configuration": lambda: without("PlanarConfiguration"),
    "no bits stored or sign": lambda: without("BitsStored", "HighBit", "PixelRepresentation"),
    "stale 4:2:2": lambda: dataset(YBR, "YBR_FULL_422"),
    "stale ICT": lambda: dataset(PICTURE, "YBR_ICT"),
    "no frames": lambda: dataset(PICTURE, NumberOfFrames=0),
    "padded pixels": lambda: dataset(PICTURE, PixelData=PICTURE.tobytes() + bytes(5000)),
    "stray bytes": lambda: to_bytes(dataset(PICTURE)) + b"\xfc\xff\xfc\xffOB\0\0\1",
    "high bits": lambda: dataset(PICTURE.astype(np.uint16) << 8, BitsStored=12, HighBit=15),
    "no delimiter": lambda: in_dicom(JPEG)[:-8],
    "wrong offset table": with_wrong_offset,
    "jpeg labelled 4:2:0": lambda: in_dicom(JPEG, "YBR_PARTIAL_420"),
    "jpeg labelled lossless": lambda: in_dicom(JPEG, syntax=uid.JPEGLosslessSV1),
    "jpeg of whole blocks": lambda: in_dicom(JPEG, Rows=45),
    "padded jpeg": lambda: in_dicom(JPEG + bytes(500)),
    "jpeg without end": lambda: in_dicom(JPEG[:-2] + bytes(100)),
    "jpeg 2000 without end": lambda: in_dicom(codestream(uid.JPEG2000Lossless)[:-2], "RGB", uid.JPEG2000),
    "jpeg-ls without end": lambda: in_dicom(codestream(uid.JPEGLSLossless)[:-2], "RGB", uid.JPEGLSLossless),
    "png without end": lambda: encode(PICTURE)[:-12],
    "broken exif": lambda: encode(PICTURE, exif=b"Exif\0\0nonsense"),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_flaw_changes_nothing(name):
    assert np.abs(read(HARMLESS[name]()).astype(int) - PICTURE).max() <= 3


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}], ids=str)
def test_a_jpeg_may_lack_its_end_marker_and_nothing_more(options):
    data = encode(NOISE, "JPEG", **options)
    for cut in (1, 2):
        assert np.array_equal(read(data[:-cut]), read(data))
    for length in range(3, len(data) - 6):
        assert refusal(data[:length]).code == "damaged", length
    assert refusal(data[:-200] + bytes(200)).code == "damaged"


def test_lossless_jpeg_may_lack_its_end_marker_and_nothing_more():
    ds = pydicom.dcmread(SAMPLES / "SC_rgb_jpeg_gdcm.dcm")
    whole, stream = ds.pixel_array, get_frame(ds.PixelData, 0).removesuffix(b"\0")
    assert np.array_equal(read(compressed(whole, stream[:-2], uid.JPEGLosslessSV1, "RGB")), whole)
    assert refusal(compressed(whole, stream[:-200], uid.JPEGLosslessSV1, "RGB")).code == "damaged"


@pytest.mark.parametrize("syntax", [uid.JPEG2000Lossless, uid.JPEGLSLossless, uid.RLELossless])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cut_codestream_in_a_whole_file_is_refused(syntax):
    assert refusal(compressed(NOISE, codestream(syntax, NOISE)[:-40], syntax, "RGB")).code == "damaged"


def test_twelve_bit_jpeg_is_unsupported_and_not_damaged():
    ds = pydicom.dcmread(SAMPLES / "JPGExtended.dcm")
    for file in (ds, get_frame(ds.PixelData, 0), JPEG.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c")):
        assert (refusal(file).code, refusal(file).message[:6]) == ("unsupported_encoding", "12-bit")


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_fewer_bits_stored_unscaled_in_sixteen_are_refused_for_their_depth(bits):
    deep = PICTURE.astype(np.uint16) << bits - 8
    files = [cv2.imencode(suffix, deep)[1].tobytes() for suffix in (".png", ".tif")]
    for file in (*files, encode(deep[..., 0]), dataset(deep)):
        assert (refusal(file).code, "bit depth" in refusal(file).message) == ("unsupported_encoding", True)


def test_a_profile_counts_whatever_its_name():
    assert "sRGB".encode("utf-16-be") in SWAPPED_PROFILE
    swapped = PICTURE[..., ::-1].copy()
    for file in (encode(swapped, icc_profile=SWAPPED_PROFILE), dataset(swapped, ICCProfile=SWAPPED_PROFILE)):
        assert np.abs(read(file).astype(int) - PICTURE).max() <= 2


def test_a_pngs_gamma_is_applied():
    linear = np.rint(255 * (PICTURE / 255) ** 2.2).astype(np.uint8)
    assert (
        np.abs(read(png_with(b"gAMA", struct.pack(">I", 100_000), linear)).astype(int) - PICTURE).max() <= 3
    )
    assert np.array_equal(read(png_with(b"gAMA", struct.pack(">I", 45_455))), PICTURE)


def test_a_still_that_says_it_is_hdr_is_refused():
    profile = SRGB_PROFILE + b"cicp\0\0\0\0\x09\x12\0\1"
    for file in (png_with(b"cICP", b"\x09\x10\0\1"), encode(PICTURE, "JPEG", icc_profile=profile)):
        assert (refusal(file).code, "HDR" in refusal(file).message) == ("unsupported_encoding", True)
    assert np.array_equal(read(png_with(b"cICP", b"\1\x0d\0\1")), PICTURE)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP"])
def test_pixels_are_made_square(format):
    assert read(encode(PICTURE[:, :72], format, dpi=(72, 96))).shape == PICTURE.shape
    assert read(encode(PICTURE, format, dpi=(1, 96))).shape == PICTURE.shape  # not meant
    exif = Image.Exif()
    exif[0x0112] = 6
    if format != "BMP":
        height, width, _ = read(encode(PICTURE[:, :72], format, dpi=(72, 96), exif=exif)).shape
        assert height == 2 * width


def test_dicom_pixels_are_made_square():
    for tags in ({"PixelAspectRatio": [3, 4]}, {"PixelSpacing": [0.3, 0.4]}):
        assert read(dataset(PICTURE[:, :72], **tags)).shape == PICTURE.shape


@pytest.mark.parametrize("fault", [MemoryError(), OSError(errno.ENOSPC, "No space left on device")], ids=repr)
def test_this_machines_faults_are_not_blamed_on_the_file(monkeypatch, fault):
    def fail(*arguments, **options):
        raise fault

    monkeypatch.setattr(Image, "open", fail)
    with pytest.raises(type(fault)):
        read(JPEG)


@pytest.mark.parametrize("fault", ["slow", "missing", "broken", "killed"])
def test_a_decoder_process_that_fails_by_itself_is_not_blamed_on_the_file(monkeypatch, tmp_path, fault):
    if fault == "slow":
        monkeypatch.setattr("lithoscope.media.gdcm_process._SECONDS", 0.001)
    elif fault == "killed":
        done = subprocess.CompletedProcess([], -9, b"started\n")
        monkeypatch.setattr(subprocess, "run", lambda *arguments, **options: done)
    else:
        monkeypatch.setattr(sys, "executable", str(tmp_path / "python") if fault == "missing" else "false")
    with pytest.raises(LithoscopeError, match="decoder's process") as caught:
        read((SAMPLES / "SC_rgb_jpeg_gdcm.dcm").read_bytes())
    assert not isinstance(caught.value, InputError)


def test_a_header_that_asks_for_absurd_memory_is_the_files_fault():
    tiff = encode(PICTURE, "TIFF", compression="tiff_lzw", tiffinfo={60_001: 2**20, 60_002: 2**20})
    for stand_in, tag in ((60_001, 322), (60_002, 323)):  # the width and height of a tile
        tiff = tiff.replace(struct.pack("<HH", stand_in, 4), struct.pack("<HH", tag, 4))
    assert refusal(tiff).code in ("damaged", "too_many_pixels")  # Pillow 13.1 refuses such a tile by itself
    assert refusal(dataset(PICTURE, SamplesPerPixel=60_000)).code == "unsupported_encoding"
