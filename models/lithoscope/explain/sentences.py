"""A prototype's evidence in words that can be checked against the pictures: for it, and against a rival.

A word for a colour or a texture is used only well inside its range, and a difference only if it is plain.
"""

from dataclasses import dataclass
from math import degrees, log, remainder, tau
from statistics import median

import cv2
import numpy as np

from lithoscope.bundle.manifest import ClassCues
from lithoscope.explain.contrast import Contrast, contrast
from lithoscope.explain.cues import Cues, mean_colour, structure, value_of
from lithoscope.image.arrays import FloatArray, Pixels
from lithoscope.image.geometry import resize
from lithoscope.result import Descriptors

_SIDE = 12  # grain mixes to the eye, so the picture is averaged down to this
_MOST, _ALL = 0.66, 0.85  # of the picture
_ANY = (0, 360)
# Ranges of HSV's hue, saturation and value. Of names that fit equally well, the first is used.
_NAMES = {
    "black": (_ANY, (0, 1), (0, 0.11)),
    "white": (_ANY, (0, 0.09), (0.86, 1)),
    "grey": (_ANY, (0, 0.13), (0.11, 0.88)),
    "cream": ((28, 65), (0.08, 0.33), (0.78, 1)),
    "beige": ((20, 55), (0.1, 0.42), (0.56, 0.92)),
    "yellow": ((43, 68), (0.28, 1), (0.64, 1)),
    "orange": ((17, 40), (0.52, 1), (0.68, 1)),
    "red": ((345, 373), (0.52, 1), (0.2, 1)),
    "pink": ((312, 377), (0.12, 0.54), (0.64, 1)),
    "brown": ((15, 44), (0.28, 1), (0.1, 0.66)),
    "purple": ((255, 322), (0.1, 1), (0.1, 1)),
    "blue": ((192, 258), (0.1, 1), (0.1, 1)),
    "green": ((74, 168), (0.1, 1), (0.1, 1)),
    "olive": ((45, 82), (0.2, 1), (0.1, 0.68)),
    "reddish brown": ((358, 382), (0.28, 0.9), (0.1, 0.7)),
    "yellowish brown": ((32, 50), (0.34, 1), (0.36, 0.78)),
    "orange-brown": ((16, 34), (0.4, 1), (0.5, 0.8)),
    "yellowish orange": ((32, 48), (0.36, 1), (0.7, 1)),
    "pinkish orange": ((13, 30), (0.22, 0.6), (0.68, 1)),
    "reddish orange": ((7, 20), (0.52, 1), (0.62, 1)),
    "pinkish red": ((338, 372), (0.38, 0.7), (0.55, 1)),
    "purplish pink": ((290, 340), (0.1, 0.7), (0.5, 1)),
    "purplish red": ((318, 352), (0.28, 1), (0.1, 0.7)),
    "greyish pink": ((318, 376), (0.08, 0.36), (0.42, 0.8)),
    "greyish brown": ((355, 402), (0.12, 0.34), (0.1, 0.62)),
    "yellowish green": ((60, 90), (0.16, 1), (0.5, 1)),
    "greenish grey": ((50, 170), (0.05, 0.22), (0.15, 0.75)),
    "blue-green": ((160, 200), (0.1, 1), (0.1, 1)),
}
_RANGES = np.array(list(_NAMES.values()))[..., None]  # name × channel × (least, most) × 1
_SMOOTH, _PATTERNED = 2.0, 3.2  # root mean square of the detail, in L*
_SPECK = 7  # L* by which the plainest spot stands out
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

_TINY = 0.05  # a smaller fall explains nothing
_TINY_SHARE = 0.03  # nor does one below this share of the score
_WEIGHTY, _CLOSE_SECOND = 0.4, 0.75  # of the longest bar
_VISIBLE = {"hue": np.radians(6), "saturation": 0.06, "intensity": 0.12, "texture": 0.2}  # as in `Cues`


def name_shares(picture: Pixels) -> FloatArray:
    """For each name, the share of the picture that it fits."""
    small = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    hsv = cv2.cvtColor(small, cv2.COLOR_RGB2HSV).reshape(-1, 3).T
    above = hsv - _RANGES[:, :, 0]
    above[:, 0] += 360 * (above[:, 0] < 0)
    return np.asarray(
        ((above >= 0) & (above <= _RANGES[:, :, 1] - _RANGES[:, :, 0])).all(axis=1).mean(axis=1)
    )


def colour_name(shares: FloatArray, tone: str | None) -> str | None:
    """The name that fits most of a picture, if any does. A tone such as "dark" is added where it suits."""
    best = int(np.minimum(shares, _ALL).argmax())
    if shares[best] < _MOST:
        return None
    name = list(_NAMES)[best]
    if tone in ("dark", "pale") and name not in ("black", "white", "cream"):
        name = f"{tone} {name}"
    return name if shares[best] >= _ALL else f"mostly {name}"


def surface_names(lightness: FloatArray) -> tuple[float, tuple[str, ...]]:
    """The root mean square of L*'s detail, and the words that fit, the most telling first."""
    sharp, soft, blurred, shading = (cv2.GaussianBlur(lightness, (0, 0), blur) for blur in (0.6, 2, 4, 7))
    detail, marks = sharp - shading, sharp - blurred
    roughness = max(float(detail.std()), 1e-3)
    fine = (sharp - soft).std() / roughness
    centred = marks - marks.mean()
    skew = (centred * centred * centred).mean() / max(marks.std(), 1e-3) ** 3
    edged, aligned = _alignment(sharp, 2.5), _alignment(detail, None)
    # One edge or one highlight is no pattern: a pattern shows in most parts of the picture.
    calm = np.quantile(np.sqrt(cv2.resize(detail * detail, (4, 4), interpolation=cv2.INTER_AREA)), 0.25)
    pattern = roughness > _PATTERNED and calm > 0.6 * _PATTERNED
    faint = 0.85 * _SMOOTH < roughness < 1.25 * _PATTERNED and calm > 0.6 * _SMOOTH and fine > 0.38
    shaded = roughness < 1.2 * _SMOOTH and fine * roughness < 0.37 * _SMOOTH  # light and shade are no texture
    fits = {
        "marked by dark lines": roughness > _PATTERNED and skew < -1 and edged > 0.72 and fine > 0.3,
        "marked by bright spots": marks.max() > _SPECK and skew > 1.3 and edged < 0.7,
        "marked by dark specks": marks.min() < -_SPECK and skew < -2 and edged < 0.45,
        "smooth": shaded or (roughness < _SMOOTH and fine * roughness < _SMOOTH / 2),
        "streaked": pattern and aligned > 0.6 and calm > 0.45 * roughness,
        "marked by sharp edges": pattern and roughness > 5 and edged > 0.66 and fine > 0.33,
        "grainy": pattern and aligned < 0.45 and fine > 0.62,
        "mottled": pattern and aligned < 0.45 and edged < 0.65 and fine < 0.7,
        "uneven": pattern,
        "faintly grainy": faint and aligned < 0.45 and fine > 0.62,
        "faintly mottled": faint and aligned < 0.45 and edged < 0.58,
        "slightly uneven": faint,
    }
    return roughness, tuple(word for word, fit in fits.items() if fit)


def _alignment(picture: FloatArray, reach: float | None) -> float:
    """From 0 to 1: how far the slopes share a direction, within `reach` or over the whole picture."""
    parts = structure(picture)
    total, cosine, sine = (cv2.GaussianBlur(part, (0, 0), reach) if reach else part.mean() for part in parts)
    return float(np.sqrt(cosine * cosine + sine * sine).mean() / (np.mean(total) + 1e-9))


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
    near = abs(this.lightness - that.lightness) < 3 * _LIGHTNESS
    near = near and abs(this.chroma - that.chroma) < 3 * _CHROMA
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


def weighty_cues(local: Descriptors, score: float) -> list[str]:
    """The cues whose bars are falls that matter, the longest first."""
    bars = dict(local)
    least = max(_TINY, _TINY_SHARE * abs(score), _WEIGHTY * max(map(abs, bars.values())))
    return sorted((cue for cue in bars if bars[cue] >= least), key=lambda cue: -bars[cue])


def leading_cue(local: Descriptors, score: float) -> str | None:
    """The cue with the longest bar, if that is a fall which stands out from the other bars."""
    (cue, most), (_, second), *_ = sorted(dict(local).items(), key=lambda bar: -abs(bar[1]))
    return cue if cue in weighty_cues(local, score) and abs(second) <= _CLOSE_SECOND * most else None


def compare(
    this: Appearance, that: Appearance, reference: str, cue: str | None, subject: str = "region"
) -> str:
    """What a region has in common with its `reference`, how it differs, and the cue that counts most."""
    alike, unlike = " and ".join(likenesses(this, that)), _unlike(this, that)
    if alike:
        but = f"; this one is {unlike}" if unlike else ""
        text = f"This {subject} and {reference} are both {alike}{but}."
    elif unlike:
        text = f"Compared with {reference}, this {subject} is {unlike}."
    elif abs(this.lightness - that.lightness) < _LIGHTNESS:
        text = f"This {subject} and {reference} are about equally bright overall."
    else:
        text = f"This {subject} is the closest match to {reference}."
    return f"{text} The model judges it mostly by {cue}." if cue and not differ(this, that, cue) else text


def _unlike(this: Appearance, that: Appearance) -> str:
    """The two plainest differences. Where a comparative would say too little of the hues, they are named."""
    apart = differences(this, that)
    mine, theirs = colour_name(this.names, this.tone), colour_name(that.names, that.tone)
    named = differ(this, that, "hue") and mine and theirs and mine.split()[-1] != theirs.split()[-1]
    ranked = sorted((pair for cue, pair in apart.items() if not (named and cue == "hue")), reverse=True)
    words = [word for size, word in ranked if size >= 1]
    return ", and ".join([f"{mine} rather than {theirs}", *words[:1]]) if named else " and ".join(words[:2])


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
