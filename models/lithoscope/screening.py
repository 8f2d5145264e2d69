"""Decide which tiles count, and why a frame with none is rejected."""

from collections import Counter

import numpy as np

from lithoscope.familiarity import Familiarity
from lithoscope.manifest import Thresholds
from lithoscope.observation import Reading


def screen(readings: list[Reading], thresholds: Thresholds, familiarity: Familiarity) -> list[str | None]:
    """For each tile, the code of the reason for which it does not count, or None."""
    faults = [_tile_fault(reading, thresholds, familiarity) for reading in readings]
    # In a foreign frame, the least strange tile must not be left to answer alone.
    stone = [r for r, fault in zip(readings, faults, strict=True) if fault in (None, "unfamiliar")]
    if stone and mean_strangeness(stone, familiarity) > thresholds.max_stone_strangeness:
        return [fault or "unfamiliar" for fault in faults]
    return faults


def mean_strangeness(readings: list[Reading], familiarity: Familiarity) -> float:
    distances = [familiarity.features.distance(reading.features) for reading in readings]
    return float(np.average(distances, weights=[reading.cells.sum() for reading in readings]))


def _tile_fault(reading: Reading, thresholds: Thresholds, familiarity: Familiarity) -> str | None:
    quality = reading.quality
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
    if (
        familiarity.features.distance(reading.features) > thresholds.max_strangeness
        or familiarity.tint.distance(reading.tint) > thresholds.max_tint_strangeness
    ):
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
