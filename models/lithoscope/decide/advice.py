"""What each reason against an answer tells the user to do."""

from collections.abc import Iterable

from lithoscope.result import Answer, Reason, ReasonCode

_MESSAGES = {
    ReasonCode.CLOSE_CALL: "The evidence does not single out one type. Try a closer view, or another side.",
    ReasonCode.MIXED: "Different regions look like different types. Examine each, and send "
    "fragments for analysis.",
    ReasonCode.OTHER_TYPE: "This looks like one of the types that were too rare to learn. Send fragments "
    "for analysis.",
    ReasonCode.INCOMPLETE: "A part of the case could not be read, and may show another type. Send that part "
    "again, or leave it out if it does not belong.",
    ReasonCode.TOO_BRIEF: "What could be judged was in view for only an instant. Hold it in view for three "
    "seconds, or send a still of it.",
    ReasonCode.UNFAMILIAR: "This is unlike the images that the model was trained on. Check the endoscope's "
    "light mode and white balance, and that the model is meant for this kind of picture.",
    ReasonCode.LIGHT: "The light's colour is too far from that of the recordings which the model learnt "
    "from. Set the white balance.",
    ReasonCode.NO_STONE: "No stone was found. Bring the stone to the middle of the view, and move closer.",
    ReasonCode.TOO_DARK: "The picture is too dark. Raise the light, or move closer.",
    ReasonCode.GLARE: "Glare hides the surface. Lower the light, move back, or change the angle.",
    ReasonCode.BLURRED: "The picture is blurred. Hold still, refocus, and rinse the view.",
    ReasonCode.GREYSCALE: "The picture has no colour, which this model relies on. Send the colour original.",
}
# A region is drawn on a picture that has been taken, so moving the scope is no remedy.
_IN_REGION = {
    ReasonCode.CLOSE_CALL: "The evidence in this region does not single out one type. Try a larger region.",
    ReasonCode.UNFAMILIAR: "This region is unlike the images that the model was trained on. Try a larger "
    "region, or the whole picture.",
    ReasonCode.NO_STONE: "No stone was found in this region. Place the region on the stone, or try the "
    "whole picture.",
    ReasonCode.TOO_DARK: "This region is too dark. Choose a brighter part, or another picture.",
    ReasonCode.GLARE: "Glare hides this region. Choose a part without glare, or another picture.",
    ReasonCode.BLURRED: "The picture is blurred in this region. Choose a sharper part, or another picture.",
}
# For a model whose classes are not stones.
_NEUTRAL = {
    ReasonCode.MIXED: "Different regions look like different types. Examine each.",
    ReasonCode.OTHER_TYPE: "This looks like one of the types that were too rare to learn.",
    ReasonCode.NO_STONE: "Nothing to classify was found. Bring the subject to the middle of the view, and "
    "move closer.",
}
_NEUTRAL_IN_REGION = {
    ReasonCode.NO_STONE: "Nothing to classify was found in this region. Place the region on the subject, or "
    "try the whole picture.",
}


def reasons_for(codes: Iterable[ReasonCode], *, stones: bool, region: bool = False) -> list[Reason]:
    messages = _MESSAGES if stones else _MESSAGES | _NEUTRAL
    if region:
        messages = messages | _IN_REGION | ({} if stones else _NEUTRAL_IN_REGION)
    return [Reason(code=code, message=messages[code]) for code in codes]


def advise_on_region(answer: Answer) -> Answer:
    """The same answer, with the advice that suits a region of interest."""
    reasons = reasons_for((one.code for one in answer.reasons), stones=answer.model.stones, region=True)
    return answer.model_copy(update={"reasons": reasons})
