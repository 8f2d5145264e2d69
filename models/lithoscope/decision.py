"""From similarities to an answer, or to a doubt."""

from collections.abc import Sequence

import numpy as np

from lithoscope.arrays import Floats, softmax
from lithoscope.families import family_of
from lithoscope.manifest import Manifest
from lithoscope.result import Answer, ClassScore, ModelInfo, Prediction, Reason

MESSAGES = {
    "close_call": "The evidence does not single out one type. Try a closer view, or another side.",
    "mixed": "Different regions look like different types. Examine each, and send fragments for analysis.",
    "unfamiliar": "This is unlike the images that the model was trained on. Check the endoscope's light "
    "mode and white balance, and that the model is meant for this kind of picture.",
    "no_stone": "No stone was found. Bring the stone to the middle of the view, and move closer.",
    "too_dark": "The picture is too dark. Raise the light, or move closer.",
    "glare": "Glare hides the surface. Lower the light, move back, or change the angle.",
    "blurred": "The picture is blurred. Hold still, refocus, and rinse the view.",
    "greyscale": "The picture has no colour, which this model relies on. Send the colour original.",
}


def decide(logits: Floats, manifest: Manifest, *, mixed: Sequence[str] = ()) -> Answer:
    """The answer for calibrated logits. `mixed` lists the labels seen, if regions disagree."""
    thresholds = manifest.calibration.thresholds
    probabilities, bias = softmax(logits), family_of(manifest).bias
    order = np.argsort(-logits, kind="stable")
    classes = [
        ClassScore(
            label=manifest.classes[k].label, probability=probabilities[k], logit=logits[k], bias=bias[k]
        )
        for k in order
    ]
    leader = classes[0]
    plausible = [
        score.label
        for score in classes
        if score is leader or score.probability >= thresholds.plausible or score.label in mixed
    ]
    codes = []
    if mixed:
        codes.append("mixed")
    elif len(plausible) > 1 or leader.probability < thresholds.confident:
        codes.append("close_call")
    prediction = Prediction(**dict(manifest.classes[order[0]]), probability=leader.probability)
    return Answer(
        model=model_info(manifest),
        status="uncertain" if codes else "ok",
        reasons=_reasons(codes),
        prediction=None if codes else prediction,
        plausible=plausible,
        classes=classes,
    )


def reject(codes: Sequence[str], manifest: Manifest) -> Answer:
    return Answer(
        model=model_info(manifest),
        status="rejected",
        reasons=_reasons(codes),
        prediction=None,
        plausible=[],
        classes=[],
    )


def model_info(manifest: Manifest) -> ModelInfo:
    return ModelInfo(id=manifest.id, family=manifest.family, demo=manifest.demo)


def _reasons(codes: Sequence[str]) -> list[Reason]:
    return [Reason(code=code, message=MESSAGES[code]) for code in codes]
