"""What in a region speaks against a rival class, in words."""

from math import degrees, remainder, tau

import numpy as np

from lithoscope.bundle.manifest import ClassCues
from lithoscope.explain.appearance import COMPARATIVES, Appearance, toward
from lithoscope.explain.contrast import Contrast, contrast
from lithoscope.explain.cues import Cues
from lithoscope.image.arrays import FloatArray

_VISIBLE = {"hue": np.radians(6), "saturation": 0.06, "intensity": 0.12, "texture": 0.2}  # as in `Cues`


def objection(
    region: Appearance,
    references: list[Appearance],
    measured: Cues,
    cues: list[str],
    own: ClassCues,
    rival: ClassCues,
) -> str | None:
    """`references` are the rival's, `measured` is of the region, and `cues` count, the first most."""
    by_texture = cues[:1] == ["texture"]
    if by_texture and (pattern := _other_pattern(region, references)):
        return pattern
    change = contrast(own, rival)
    words = [word for cue in cues if (word := _usual_difference(measured, cue, change, rival))]
    if "smooth" in region.surfaces and "smoother" in words:  # texture is measured on the whole tile
        words.remove("smoother")
    if words:
        return f"it is usually {' and '.join(words[:2])} than this region"
    return "its surface usually has another pattern" if by_texture and change.swap else None


def _usual_difference(region: Cues, cue: str, change: Contrast, rival: ClassCues) -> str | None:
    """What the rival class usually is in this cue, beside the region: a comparative such as "lighter".

    None unless the region bears out the difference between the two classes.
    """
    if cue == "texture":
        gaps = np.array([band.mean for band in rival.bands]) - region.bands
        return _other_texture(np.where(gaps * change.bands > 0, change.bands, 0))
    if cue == "hue":
        gap = remainder(rival.hue - region.hue, tau)
        word = toward(degrees(rival.hue), gap)
    else:
        gap = getattr(rival, cue).mean - getattr(region, cue)
        word = COMPARATIVES[cue][gap > 0]
    return word if gap * np.sign(getattr(change, cue)) >= _VISIBLE[cue] else None


def _other_pattern(region: Appearance, references: list[Appearance]) -> str | None:
    """The surface that all of a rival's references have, and the region lacks."""
    shared = [word for word in references[0].surfaces if all(word in one.surfaces for one in references)]
    if not shared or not region.surfaces:
        return None
    theirs, mine = shared[0], region.surfaces[0]
    kinds = {word.split()[-1] for word in region.surfaces}  # "faintly mottled" is mottled too
    if theirs.split()[-1] in kinds or "uneven" in f"{theirs} {mine}":
        return None
    return f"its references are {theirs}, while this region is {mine}"


def _other_texture(gains: FloatArray) -> str | None:
    """A grain is finer or coarser only if one end of the bands gains what the other loses."""
    fine, coarse, least = float(gains[:2].mean()), float(gains[2:].mean()), _VISIBLE["texture"]
    if fine * coarse < 0 and min(abs(fine), abs(coarse)) > least / 2:
        return "finer in grain" if fine > coarse else "coarser in grain"
    larger = max(fine, coarse, key=abs)
    return COMPARATIVES["texture"][larger > 0] if abs(larger) > least else None
