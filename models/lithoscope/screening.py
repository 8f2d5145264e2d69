"""Decide which tiles count, and why a frame with none is rejected."""

from collections import Counter

from lithoscope.familiarity import Familiarity
from lithoscope.manifest import Thresholds
from lithoscope.observation import Reading


def tile_fault(reading: Reading, thresholds: Thresholds, familiarity: Familiarity) -> str | None:
    """The code of the first reason for which the tile does not count."""
    quality, strangest = reading.quality, thresholds.max_strangeness
    if quality.brightness < thresholds.min_brightness:
        return "too_dark"
    if quality.glare > thresholds.max_glare:
        return "glare"
    if quality.colour < thresholds.min_colour:
        return "greyscale"
    if not reading.shows_stone:
        return "no_stone"
    if quality.sharpness < thresholds.min_sharpness:
        return "blurred"
    if strangest is not None and familiarity.strangeness(reading.features) > strangest:
        return "unfamiliar"
    return None


def frame_faults(readings: list[Reading], faults: list[str], thresholds: Thresholds) -> list[str]:
    """Why a frame is rejected, given that every tile was: the most telling reason first."""
    on_stone = [fault for reading, fault in zip(readings, faults, strict=True) if reading.shows_stone]
    counts = Counter(on_stone or faults)
    codes = [code for code, count in counts.most_common() if 4 * count >= counts.total()]
    # Blur hides a stone from the network, so a frame that is soft everywhere may yet hold one.
    soft = all(reading.quality.sharpness < thresholds.min_sharpness for reading in readings)
    return [*codes, "blurred"] if soft and codes == ["no_stone"] else codes
