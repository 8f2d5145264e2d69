"""What a picture looks like to the eye, and how two pictures compare, in plain words.

A word is used only well inside its range, and a difference only if it is plain to see.
"""

from dataclasses import dataclass
from math import degrees, log, remainder
from statistics import median

import cv2
import numpy as np

from lithoscope.explain.colour_names import colour_name, name_shares
from lithoscope.explain.cues import mean_colour, value_of
from lithoscope.explain.surface_names import surface_names
from lithoscope.image.arrays import FloatArray, Pixels
from lithoscope.image.geometry import resize

SIDE = 64  # at which a picture is measured
# The least differences that are put in words: in CIELAB's units, degrees of hue, and a ratio.
_LIGHTNESS, _CHROMA, _TURN, _ROUGHNESS = 9, 9, 13, 1.9
_OTHER_CHROMA, _FAR_CHROMA = 2, 2.6  # ratios
_FAR_TURN = 100
COMPARATIVES = {  # for less, and for more
    "saturation": ("less vivid", "more vivid"),
    "intensity": ("darker", "lighter"),
    "texture": ("smoother", "more uneven"),
}
_HUES = {"redder": 0, "more orange": 28, "yellower": 55, "greener": 120, "bluer": 225, "more purple": 285}


@dataclass(frozen=True)
class Appearance:
    names: FloatArray  # see `name_shares`
    hue: float  # HSV's, in degrees
    saturation: float  # HSV's
    value: float  # HSV's, from 0 to 100
    lightness: float  # L*
    chroma: float  # C*
    roughness: float  # the root mean square of L*'s detail
    tone: str | None
    surfaces: tuple[str, ...]  # the words that fit its texture, the most telling first


def appearance(picture: Pixels) -> Appearance:
    """Of a square picture."""
    picture = _without_surround(resize(picture, SIDE, SIDE))
    lab = cv2.cvtColor(picture.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    lightness, a, b = cv2.mean(lab)[:3]
    (hue, saturation, _), value = mean_colour(picture), float(value_of(picture).mean()) / 2.55
    (roughness, surfaces), chroma = surface_names(lab[..., 0]), float(np.hypot(a, b))
    # The mean of a light half and a dark half has a tone that neither has.
    each_lightness, each_a, each_b = cv2.split(lab)
    ordered = np.sort([each_lightness.ravel(), cv2.magnitude(each_a, each_b).ravel()])
    low, high = ordered[:, SIDE**2 // 4], ordered[:, -(SIDE**2) // 4]
    tones = {
        "dark": lightness < 30 and value < 41 and high[0] < 38,
        "pale": lightness > 74 and chroma < 24 and low[0] > 68,
        "vivid": chroma > 45 and saturation > 0.55 and low[1] > 38,
        "muted": chroma < 18 and saturation < 0.36 and high[1] < 21,
    }
    tone = next((word for word, fits in tones.items() if fits), None)
    return Appearance(
        name_shares(picture), degrees(hue), saturation, value, lightness, chroma, roughness, tone, surfaces
    )


def _without_surround(picture: Pixels) -> Pixels:
    """The black outside the field of view is neither colour nor pattern. It is filled from beside it."""
    outside = cv2.dilate((value_of(picture) == 0).view(np.uint8), np.ones((5, 5), np.uint8))
    return cv2.inpaint(picture, outside, 3, cv2.INPAINT_TELEA) if 0 < outside.mean() < 0.6 else picture


def likenesses(this: Appearance, that: Appearance) -> list[str]:
    """What both are: a colour or a tone, and a surface."""
    tone = this.tone if this.tone == that.tone else None
    near = (
        abs(this.lightness - that.lightness) < 3 * _LIGHTNESS and abs(this.chroma - that.chroma) < 3 * _CHROMA
    )
    near = near and _chroma_ratio(this, that) < _OTHER_CHROMA and not differ(this, that, "hue")
    colour = colour_name(np.minimum(this.names, that.names), tone) if near else None
    surface = next((word for word in this.surfaces if word in that.surfaces), None)
    return [word for word in (colour or tone, None if differ(this, that, "texture") else surface) if word]


def differences(this: Appearance, that: Appearance) -> dict[str, tuple[float, str]]:
    """By cue: how many times the least visible difference they lie apart, and what `this` is."""
    turn, least_chroma = remainder(this.hue - that.hue, 360), min(this.chroma, that.chroma)
    colourful, richer = this.chroma - that.chroma, this.saturation - that.saturation
    gaps = {
        # CIELAB's chroma and lightness move with the other cues, and HSV is not the eye's: both must agree.
        "saturation": median([colourful / _CHROMA, richer / 0.1, 0]),
        "intensity": median([this.lightness - that.lightness, 1.3 * (this.value - that.value), 0])
        / _LIGHTNESS,
        "texture": log((this.roughness + 0.5) / (that.roughness + 0.5), _ROUGHNESS),
    }
    word = toward(this.hue, turn)
    if turn < 0 and _pinkish(this) and not (_pinkish(that) and that.hue > 180):
        word = "pinker"
    elif word == "more orange" and this.value < 62:
        word = "browner"
    elif word == "redder" and abs(turn) > _FAR_TURN and 300 < this.hue < 340:
        word = "more purple"
    hue = abs(turn) / _TURN * min(1, least_chroma / 20), word
    return {"hue": hue} | {cue: (abs(gap), COMPARATIVES[cue][gap > 0]) for cue, gap in gaps.items()}


def _pinkish(colour: Appearance) -> bool:
    return -32 < remainder(colour.hue, 360) < 14 and colour.value > 62 and colour.saturation < 0.7


def equally_bright(this: Appearance, that: Appearance) -> bool:
    return abs(this.lightness - that.lightness) < _LIGHTNESS


def _chroma_ratio(this: Appearance, that: Appearance) -> float:
    return (max(this.chroma, that.chroma) + 3) / (min(this.chroma, that.chroma) + 3)


def differ(this: Appearance, that: Appearance, cue: str) -> bool:
    """Whether they lie too far apart in a cue to be called alike in it."""
    if cue == "saturation":  # nobody takes a green and a red for alike, however equally vivid they are
        opposed = (
            abs(remainder(this.hue - that.hue, 360)) > _FAR_TURN and min(this.chroma, that.chroma) > _CHROMA
        )
        if opposed or _chroma_ratio(this, that) > _FAR_CHROMA:
            return True
    return differences(this, that)[cue][0] > (1.3 if cue == "texture" else 2)


def toward(hue: float, turn: float) -> str:
    """What a colour is, if it was reached by this turn of the hue. Both are in degrees.

    It is named after the nearest pure colour that the turn has brought clearly closer.
    """

    def away(word: str, start: float = hue) -> float:
        return abs(remainder(start - _HUES[word], 360))

    least = min(abs(turn), _TURN) / 2
    return min(_HUES, key=lambda word: (away(word, hue - turn) - away(word) < least, away(word)))
