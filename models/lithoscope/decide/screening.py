"""Decide which tiles count, whether their stone is of a taught type, and why a frame is rejected.

`fit_limits`, at the end, fits the limits that these checks use.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from lithoscope.bundle.manifest import Manifest, Thresholds
from lithoscope.decide.light import fit_light
from lithoscope.decide.ood import GaussianFit, OodDetector
from lithoscope.observe.inference import Measurements, TileOutput, mean_logits
from lithoscope.observe.quality import HEAVY_BLUR, Focus
from lithoscope.result import ReasonCode

_CAUSED_BY_BLUR = ReasonCode.NO_STONE, ReasonCode.UNFAMILIAR
_FEW_GROUPS = 3
# Each is for very many groups, and for few.
_SHARPNESS_MARGIN = (1.25, 2.0)
_BLUR_MARGIN = (1.05, 1.15)
_DISTANCE_MARGIN = (1.1, 1.3)
_LEAST_TINT_DISTANCE = (3.0, 4.0)
_LIGHT_MARGIN = (0.35, 0.75)
_DARK_MARGIN = 2.0
_TINT_LEEWAY = 1.5
_ATYPICAL = 2  # times the rate of rejections
_SIMILARITY_MARGIN = 2.0
_LEAST_GLARE = 0.3  # the limit where the held-out tiles have none
_GREY = 2.0  # a spread between the channels that compression alone can cause


def screen(
    outputs: list[TileOutput], focus: Focus, thresholds: Thresholds, ood: OodDetector
) -> list[ReasonCode | None]:
    """For each tile, the code of the reason for which it does not count, or None."""
    faults = [_tile_fault(output, focus, thresholds, ood) for output in outputs]
    # In a foreign frame, the most familiar tile must not be left to answer alone.
    stone = _compared(outputs, faults)
    if stone and mean_ood_distance(stone, ood) > thresholds.max_stone_distance:
        return [fault or ReasonCode.UNFAMILIAR for fault in faults]
    return faults


def _compared(outputs: list[TileOutput], faults: list[ReasonCode | None]) -> list[TileOutput]:
    """The tiles that were fit to be compared with the training tiles."""
    return [r for r, fault in zip(outputs, faults, strict=True) if fault in (None, ReasonCode.UNFAMILIAR)]


def unfamiliarity(
    outputs: list[TileOutput], faults: list[ReasonCode | None], thresholds: Thresholds, ood: OodDetector
) -> float | None:
    """The larger of the stone's mean distances, in features and in tint, as a share of its limit."""
    if not (stone := _compared(outputs, faults)):
        return None
    tint = np.mean([ood.tint.distance(output.tint) for output in stone])
    limit = min(thresholds.max_feature_distance, thresholds.max_stone_distance)
    return float(max(mean_ood_distance(stone, ood) / limit, tint / thresholds.max_tint_distance))


class Resemblance(NamedTuple):
    """Of a whole stone to one class, on the stone's own cells."""

    feature_distance: float
    texture_distance: float  # 0 where the texture is not measured
    similarity: float  # to the class's best prototype

    @classmethod
    def of(cls, used: list[TileOutput], index: int, manifest: Manifest, ood: OodDetector) -> Self:
        def distance(fit: GaussianFit | None, values: list[Any]) -> float:
            weights = [output.cells.sum() for output in used]
            return fit.of_class(index).distance(np.average(values, axis=0, weights=weights)) if fit else 0.0

        scores = np.mean([output.scores for output in used], axis=0)[np.equal(manifest.owners, index)]
        return cls(
            distance(ood.class_features, [output.features for output in used]),
            distance(ood.class_texture, [output.texture for output in used]),
            float(scores.max()),
        )

    def unfamiliarity(self, thresholds: Thresholds) -> float:
        """The larger of its distances, as a share of its limit."""
        return max(
            self.feature_distance / (thresholds.max_class_distance or np.inf),
            self.texture_distance / (thresholds.max_texture_distance or np.inf),
        )

    def suffices(self, thresholds: Thresholds) -> bool:
        least = thresholds.min_similarity
        return self.unfamiliarity(thresholds) <= 1 and (least is None or self.similarity >= least)


def mean_ood_distance(outputs: list[TileOutput], ood: OodDetector) -> float:
    distances = [ood.features.distance(output.features) for output in outputs]
    return float(np.average(distances, weights=[output.cells.sum() for output in outputs]))


def _tile_fault(
    output: TileOutput, focus: Focus, thresholds: Thresholds, ood: OodDetector
) -> ReasonCode | None:
    quality = output.quality
    if quality.brightness < thresholds.min_brightness:
        return ReasonCode.TOO_DARK
    if quality.glare > thresholds.max_glare:
        return ReasonCode.GLARE
    if quality.colour < thresholds.min_colour:
        return ReasonCode.GREYSCALE
    if focus.blur > (thresholds.max_blur or np.inf):  # first, because blur hides a stone from the network
        return ReasonCode.BLURRED
    if not output.shows_stone:
        return ReasonCode.NO_STONE
    if quality.sharpness < thresholds.min_sharpness and not focus.excuses_smoothness:
        return ReasonCode.BLURRED
    # Another endoscope's colours need not hide the leading type, where `max_typical` keeps them from `ok`.
    leeway = _TINT_LEEWAY if thresholds.max_typical else 1
    if (
        ood.features.distance(output.features) > thresholds.max_feature_distance
        or ood.tint.distance(output.tint) > leeway * thresholds.max_tint_distance
    ):
        return ReasonCode.UNFAMILIAR
    return None


def frame_faults(
    outputs: list[TileOutput], faults: list[ReasonCode], focus: Focus, thresholds: Thresholds
) -> list[ReasonCode]:
    """Why a frame is rejected, given that every tile was: the most telling reason first."""
    on_stone = [fault for output, fault in zip(outputs, faults, strict=True) if output.shows_stone]
    counts = Counter(on_stone or faults)
    enough = min(counts.total() / 4, max(counts.values()))  # the commonest is given in any case
    codes = [code for code, count in counts.most_common() if count >= enough]
    # A bundle without `max_blur` rejects no frame for it. Blur may still be why it knows nothing there.
    if focus.blur > (thresholds.max_blur or HEAVY_BLUR) and codes[0] in _CAUSED_BY_BLUR:
        return [ReasonCode.BLURRED, *(code for code in codes if code != ReasonCode.BLURRED)]
    # Blur hides a stone from the network, so a frame that is soft everywhere may yet hold one.
    soft = all(output.quality.sharpness < thresholds.min_sharpness for output in outputs)
    soft = soft and not focus.excuses_smoothness
    return [*codes, ReasonCode.BLURRED] if soft and codes == [ReasonCode.NO_STONE] else codes


def fit_limits(
    images: Sequence[tuple[Measurements, Manifest, OodDetector]], groups: int, rate: float
) -> Thresholds:
    """The limits of `screen` and `Resemblance`, from held-out images, each with a model that has not seen it.

    Each starts from what all but a share `rate` of the tiles or frames satisfy, and stands back from that by
    a margin. The `groups` show only part of what is normal, so the margin is wider when they are few.
    """

    def margin(ends: tuple[float, float]) -> float:
        return float(np.interp(_FEW_GROUPS / groups, (0, 1), ends))

    def beyond(distances: list[float]) -> float:
        return float(np.quantile(distances, 1 - rate) * margin(_DISTANCE_MARGIN))

    frames = [(ood, [tile for tile in image.outputs if tile.shows_stone]) for image, _, ood in images]
    frames = [frame for frame in frames if frame[1]] or [(ood, image.outputs) for image, _, ood in images]
    tiles = [(ood, tile) for ood, outputs in frames for tile in outputs]
    brightness, glare, sharpness, colour = np.transpose([tile.quality for _, tile in tiles])
    tint = beyond([ood.tint.distance(tile.tint) for ood, tile in tiles])
    blur = np.quantile([image.focus.blur for image, *_ in images], 1 - rate)
    limits = Thresholds(
        min_brightness=np.quantile(brightness, rate) / _DARK_MARGIN,
        max_glare=np.interp(np.quantile(glare, 1 - rate), (0, 1), (_LEAST_GLARE, 1)),
        min_sharpness=np.quantile(sharpness, rate) / margin(_SHARPNESS_MARGIN),
        max_blur=max(HEAVY_BLUR, blur * margin(_BLUR_MARGIN)),
        min_colour=min(_GREY, np.quantile(colour, rate) / 2),
        max_feature_distance=beyond([ood.features.distance(tile.features) for ood, tile in tiles]),
        max_tint_distance=max(margin(_LEAST_TINT_DISTANCE), tint),
        light=fit_light((image.tissue_tint for image, *_ in images), rate, margin(_LIGHT_MARGIN)),
    )
    if images[0][1].preprocessing.finds_stone:  # otherwise the background would count in it
        stone = beyond([mean_ood_distance(outputs, ood) for ood, outputs in frames])
        limits = limits.model_copy(update={"max_stone_distance": stone})

    found, scores = [], []
    for image, manifest, ood in images:
        faults = screen(image.outputs, image.focus, limits, ood)
        if used := [tile for tile, fault in zip(image.outputs, faults, strict=True) if not fault]:
            found.append(Resemblance.of(used, int(mean_logits(used, manifest).argmax()), manifest, ood))
            scores.append(unfamiliarity(image.outputs, faults, limits, ood) or 0)
    if not found:
        return limits
    least = float(np.quantile([one.similarity for one in found], rate))
    limits = limits.model_copy(
        update={
            "max_class_distance": beyond([one.feature_distance for one in found]),
            "max_texture_distance": beyond([one.texture_distance for one in found]) or None,
            "min_similarity": min(least / _SIMILARITY_MARGIN, least * _SIMILARITY_MARGIN),  # it may be < 0
        }
    )
    typical = np.quantile(
        np.maximum(scores, [one.unfamiliarity(limits) for one in found]), 1 - _ATYPICAL * rate
    )
    return limits.model_copy(update={"max_typical": min(1.0, float(typical))})
