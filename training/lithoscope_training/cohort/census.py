"""Count each type's patients, and decide from that which label a frame is trained under."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from lithoscope.stones import NO_STONE, OTHER_STONE, pool_subtypes
from lithoscope_training.cohort.records import Frame, Records
from lithoscope_training.data.samples import TEST, TRAIN
from lithoscope_training.laboratory import MIXED

PATIENTS_FOR_OK = 14  # of a type, outside `test`; with fewer, calibration cannot bound the error of `ok`
LEAST_FRAMES = 3  # of a class in `train`, or training refuses


@dataclass(frozen=True)
class TypeCount:
    patients: int
    in_test: int
    frames: int
    trained_as: str  # itself, `other_stone` or `mixed`; empty if it is only judged


class Census:
    """Of the frames that are not dropped, and not known to be free of stone."""

    def __init__(self, records: Records) -> None:
        self._records = records
        shown = Counter(
            (frame.label or procedure.label, procedure.patient)
            for frame in records.frames.values()
            if not (frame.dropped or frame.no_stone) and (procedure := records.procedure_of(frame)).label
        )
        self._kinds = pool_subtypes({label for label, _ in shown})
        patients: dict[str, set[str]] = defaultdict(set)
        frames, trained = Counter[str](), Counter[str]()
        for (label, patient), count in shown.items():
            patients[self._kinds[label]].add(patient)
            frames[self._kinds[label]] += count
            trained[self._kinds[label]] += count * (records.patients[patient].split == TRAIN)
        splits = {kind: [records.patients[key].split for key in found] for kind, found in patients.items()}
        usual = {kind for kind, found in splits.items() if len(found) >= records.settings.least_patients}
        # A class of too few frames is given up only once nothing else would stop training.
        learnable = sum(trained[kind] >= LEAST_FRAMES for kind in usual - {MIXED})
        least = LEAST_FRAMES if learnable >= 2 and _is_reviewed(records) else 1
        own = {kind for kind in usual if trained[kind] >= least} | {MIXED}
        pooled = OTHER_STONE if sum(trained[kind] for kind in splits.keys() - own) >= least else ""
        pooled = OTHER_STONE if OTHER_STONE in own else pooled
        self.types = {
            kind: TypeCount(len(found), found.count(TEST), frames[kind], kind if kind in own else pooled)
            for kind, found in sorted(splits.items(), key=lambda item: (-len(item[1]), item[0]))
        }

    def label(self, frame: Frame) -> str:
        """Its label in the manifest, or `mixed`. It is empty for a frame that no table lists."""
        if frame.dropped or not (procedure := self._records.procedure_of(frame)).label:
            return ""
        if frame.no_stone:
            return NO_STONE
        return self.types[self._kinds[frame.label or procedure.label]].trained_as or OTHER_STONE

    def lacking(self, name: Callable[[str], str] = str) -> list[str]:
        """What more patients would bring, in sentences. `name` gives the words for a label."""
        least, lines = self._records.settings.least_patients, []
        for kind, count in self.types.items():
            if count.trained_as != kind:
                more = max(1, least - count.patients)
                meanwhile = (
                    f"counts as {name(OTHER_STONE)}" if count.trained_as else "is left out of training"
                )
                lines.append(f"{name(kind)} {meanwhile} until it has {more} more patient{'s' * (more > 1)}.")
        if len({count.trained_as for count in self.types.values()} - {MIXED, ""}) < 2:
            lines.append("Training needs at least two types.")
        few = [
            f"{name(kind)} has {count.patients - count.in_test}"
            for kind, count in self.types.items()
            if count.trained_as == kind not in (MIXED, OTHER_STONE)
            and count.patients - count.in_test < PATIENTS_FOR_OK
        ]
        if few:
            lines.append(
                f"A model needs about {PATIENTS_FOR_OK} patients of a type outside the test split before it "
                f"can name that type. {', '.join(few)}."
            )
        return lines


def _is_reviewed(records: Records) -> bool:
    frames = records.frames.values()
    return not any(frame.is_waiting and records.type_of(frame) not in ("", MIXED) for frame in frames)
