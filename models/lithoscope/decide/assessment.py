"""From the network's outputs for one frame to its observation, and to the verdict on that frame alone."""

from dataclasses import dataclass

import numpy as np

from lithoscope.bundle.manifest import Manifest
from lithoscope.decide.light import is_other_light
from lithoscope.decide.mixed_stone import area_shares, find_mixed_parts, label_parts
from lithoscope.decide.ood import OodDetector
from lithoscope.decide.screening import Resemblance, frame_faults, screen, unfamiliarity
from lithoscope.decide.verdict import conclude
from lithoscope.image.arrays import FloatArray
from lithoscope.observe.inference import Measurements, TileOutput, mean_logits
from lithoscope.observe.observation import Observation
from lithoscope.result import Answer, MixturePart, ReasonCode


@dataclass(frozen=True)
class Assessment:
    answer: Answer
    observation: Observation
    outputs: list[TileOutput]
    faults: list[ReasonCode | None]  # one for each tile; None where the tile counts
    mixture: list[MixturePart]
    unfamiliarity: float | None

    @property
    def used(self) -> list[TileOutput]:
        return [output for output, fault in zip(self.outputs, self.faults, strict=True) if not fault]


def assess(frame: Measurements, manifest: Manifest, ood: OodDetector) -> Assessment:
    thresholds, outputs = manifest.calibration.thresholds, frame.outputs
    faults = screen(outputs, frame.focus, thresholds, ood)
    score, mixture = unfamiliarity(outputs, faults, thresholds, ood), []
    if is_other_light(frame.tissue_tint, thresholds.light):
        faults = [ReasonCode.LIGHT if fault in (None, ReasonCode.UNFAMILIAR) else fault for fault in faults]
    used = [output for output, fault in zip(outputs, faults, strict=True) if not fault]
    if not used:
        codes = frame_faults(outputs, [fault for fault in faults if fault], frame.focus, thresholds)
    else:
        codes, logits, parts = [], mean_logits(used, manifest), label_parts(used, frame.lattice, manifest)
        mixture = find_mixed_parts(parts, frame, manifest)
        if not mixture:  # a mixed stone lies between two classes, and resembles neither
            resemblance = Resemblance.of(used, int(logits.argmax()), manifest, ood)
            score = max(score or 0, resemblance.unfamiliarity(thresholds))
            if not resemblance.suffices(thresholds):
                faults = [fault or ReasonCode.UNFAMILIAR for fault in faults]
                codes = frame_faults(used, [ReasonCode.UNFAMILIAR] * len(used), frame.focus, thresholds)
    foreign = manifest.preprocessing.finds_stone and codes[:1] in (
        [ReasonCode.UNFAMILIAR],
        [ReasonCode.LIGHT],
    )
    surface = [output for output in outputs if output.shows_stone] if foreign or not codes else []
    labels = [entry.label for entry in manifest.classes]
    shares = [] if codes else area_shares(parts, manifest).tolist()
    observation = Observation(
        faults=tuple(codes),
        logits=None if codes else dict(zip(labels, logits.tolist(), strict=True)),
        mixed=tuple(part.label for part in mixture),
        shares={label: share for label, share in zip(labels, shares, strict=False) if share},
        atypical=not (codes or mixture) and (score or 0) > (thresholds.max_typical or np.inf),
        appearance=_appearance(surface, ood) if surface else None,
        area=sum(int(output.cells.sum()) for output in surface),
        sharpness=0 if codes else float(np.mean([output.quality.sharpness for output in used])),
        signature=None if codes else frame.signature,
    )
    answer = conclude([observation], manifest).answer
    return Assessment(answer, observation, outputs, faults, mixture, score)


def _appearance(outputs: list[TileOutput], ood: OodDetector) -> FloatArray:
    cells = [output.cells.sum() for output in outputs]
    features = np.average([output.features for output in outputs], axis=0, weights=cells)
    tint = np.average([output.tint for output in outputs], axis=0, weights=cells)
    return ood.appearance(features, tint).astype(np.float16)
