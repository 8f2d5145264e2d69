"""All that a verdict needs to know of one frame. It is small, can be saved, and holds no picture."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from lithoscope.image.arrays import FloatArray
from lithoscope.result import ReasonCode


def _read_vector(value: Any) -> FloatArray:
    return np.frombuffer(b64decode(value), "<f2") if isinstance(value, str) else np.asarray(value, "<f2")


Vector = Annotated[
    FloatArray,
    PlainValidator(_read_vector),
    PlainSerializer(lambda vector: b64encode(vector.astype("<f2").tobytes()).decode()),
]


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Observation:
    # What was seen.
    faults: tuple[ReasonCode, ...] = ()  # why the frame cannot be judged, the most telling first
    logits: dict[str, float] | None = None  # calibrated, by label; None if it cannot
    mixed: tuple[str, ...] = ()  # the types, if it shows several
    shares: dict[str, float] = field(default_factory=dict)  # by label, of the area that could be told
    atypical: bool = False  # it can be judged, but lies too far from the training images for `ok`
    appearance: Vector | None = None  # of the surface in view, known or not; None if none can be made out
    area: int = 0  # of that surface, in cells
    sharpness: float = 0.0
    signature: Vector | None = None  # of the view; see `same_view`
    # When, in seconds from its recording's start. All three are None for a still.
    time: float | None = None
    start: float | None = None  # it stands for the time as far as halfway to the frames beside it
    end: float | None = None
    held: float = 0.0  # for how long the recording shows this very frame
    frame: int = 0  # its number in the file

    @property
    def seconds(self) -> float | None:
        """The time that it stands for."""
        return None if self.start is None or self.end is None else self.end - self.start

    @property
    def leader(self) -> str | None:
        return max(self.logits, key=self.logits.__getitem__) if self.logits else None

    def share(self, label: str) -> float:
        """Without measured `shares`, the types that it shows divide it evenly."""
        if self.shares:
            return self.shares.get(label, 0.0)
        shown = self.mixed or (self.leader,)
        return (label in shown) / len(shown)

    @property
    def unfamiliar(self) -> bool:
        return self.faults[:1] in ((ReasonCode.UNFAMILIAR,), (ReasonCode.LIGHT,))
