"""The stones to judge a model on: from labelled files, a cohort, or recordings and a laboratory's sheet."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path

from lithoscope.errors import InputError, UsageError
from lithoscope.limits import Limits
from lithoscope.media.sources import open_stills, opened
from lithoscope.media.video import is_video
from lithoscope.stones import NO_STONE, find_label, find_mineral, is_no_stone, is_other_stone
from lithoscope_training.cohort import reading
from lithoscope_training.cohort.inventory import Inventory
from lithoscope_training.cohort.journal import is_cohort
from lithoscope_training.cohort.key import Key
from lithoscope_training.cohort.matching import Matched, Names, match_recordings
from lithoscope_training.cohort.problems import Problem
from lithoscope_training.cohort.records import Records, purity_share
from lithoscope_training.cohort.store import read_records
from lithoscope_training.cohort.tables import MANIFEST, MIXED_TABLE
from lithoscope_training.data import audit
from lithoscope_training.data.dataset import list_data
from lithoscope_training.data.layout import read_layout
from lithoscope_training.data.samples import SPLITS, TEST, TRAIN, VAL, Findings, Listing, Sample
from lithoscope_training.data.shares import with_shares
from lithoscope_training.errors import DataError
from lithoscope_training.evaluation.options import NO_LAB, LabOptions
from lithoscope_training.evaluation.outcomes import Classes, Truth, right_classes
from lithoscope_training.evaluation.report import check_folder, nonzero, write_file
from lithoscope_training.evaluation.study import UNUSABLE, Flow
from lithoscope_training.laboratory import MIXED, MatchError, read_laboratory

LIMITS = replace(Limits(), case_files=sys.maxsize, case_bytes=sys.maxsize)  # files come one at a time
ALL, UNSEEN = "all", "unseen"
PROBLEMS = "problems.txt"
_MOST_LABELS = 40


@dataclass(frozen=True)
class Specimen:
    truth: Truth
    files: tuple[Path, ...]
    has_video: bool
    digests: tuple[str, ...]  # of its stills
    groups: tuple[str, ...]  # the names under which a model may have learnt from its patient


@dataclass
class Inputs:
    specimens: list[Specimen]
    split: str
    warnings: list[str]
    flow: Flow
    stills: list[Sample] = field(default_factory=list)  # labelled one by one, in the order of their content
    printed: list[str] = field(default_factory=list)  # further warnings, which listing the data has printed
    cohort: Collection[str] = ()  # every pseudonym of the cohort that the specimens' pseudonyms belong to

    def exclude(self, specimens: Collection[Specimen], cause: str) -> None:
        self.specimens = list(filterfalse(set(specimens).__contains__, self.specimens))
        self.flow.excluded[cause] += len(specimens)


def read_inputs(data: Path, split: str | None, classes: Classes, out: Path, options: LabOptions) -> Inputs:
    check_folder(out)
    name = (SPLITS | {ALL: ALL}).get(split.strip().lower()) if split else None
    if split and not name:
        raise UsageError("--split must be train, val, test or all.")
    if options.lab:
        return _read_recordings(data, options.lab, name or TEST, options)
    if options != NO_LAB:
        raise UsageError("--cohort, --purity and the sheet's flags are for recordings. Give --lab too.")
    return _read_labelled(data, name, classes, out)


def read_settings(options: LabOptions) -> tuple[Records, float]:
    """The cohort's records, which are empty without one, and the purity as a share."""
    records = read_records(options.cohort) if options.cohort else Records()
    return records, purity_share(options.purity) or records.settings.purity


def _read_recordings(root: Path, lab: Path, split: str, options: LabOptions) -> Inputs:
    """A stone is all the files of a procedure. They are matched to the sheet as `collect` does it."""
    if split not in (TEST, ALL):
        raise UsageError("Recordings have no splits. With --lab, --split can only be test or all.")
    records, purity = read_settings(options)
    key = Key.read(options.cohort, records.settings.key_check) if options.cohort else None
    laboratory = read_laboratory(lab, options.columns, options.cohort)
    procedures, problems = match_recordings(root, laboratory)
    passed_over = {root / one.path for one in problems if one.cause.startswith("Passed over")}
    causes = Counter(public_cause(one.cause) for one in problems if root / one.path not in passed_over)
    recorded = {one.stones[0].procedure for one in procedures if one.files}
    names = Names(root, laboratory, list(passed_over))
    for path in passed_over:  # its procedure was recorded, even if there is no other file
        with suppress(MatchError):
            recorded.add(names.procedure_of(path))

    def report(cause: str, path: Path) -> None:
        problems.append(Problem(cause, path.relative_to(root).as_posix()))

    usable = Inventory(procedures, key or Key.new(), report).sources
    procedures = [Matched(one.stones, [path for path in one.files if path in usable]) for one in procedures]
    if not (specimens := [_specimen(found, purity, key) for found in procedures if found.files]):
        faults = list(dict.fromkeys(problem.cause for problem in problems))
        raise DataError([f"No recording in {root} has a result in {lab}.", *faults[:5]])
    causes[UNUSABLE] = len(recorded) - len(specimens)
    details = [f"{p.path}: {p.cause}" for p in problems] + [p.cause for p in laboratory.problems]
    flow = Flow(len(specimens) + causes.total(), causes, len(procedures) - len(recorded), details)
    warnings = nonzero({"Folders, files and rows that cannot be used (see the report)": len(details)})
    return Inputs(specimens, UNSEEN if split == TEST else ALL, warnings, flow, cohort=records.patients.keys())


def public_cause(cause: str) -> str:
    """Why a folder has no result, in words that many can share."""
    return re.sub(r"^Row \d+( of sheet \d+)?", "Its row of the sheet", cause)


def _specimen(found: Matched, purity: float, key: Key | None) -> Specimen:
    first = found.stones[0]
    stills = [Sample(path, "") for path in found.files if not _is_sequence(path)]
    readable, _ = audit.inspect(stills, [], Findings())  # the case reports those that cannot be read
    return Specimen(
        Truth.from_laboratory(first.procedure, found.stones, purity),
        tuple(found.files),
        len(stills) < len(found.files),
        tuple(still.digest for still in readable),
        (first.patient or first.procedure, *([key.patient(first)] if key else [])),
    )


def _read_labelled(data: Path, split: str | None, classes: Classes, out: Path) -> Inputs:
    listing = list_data(data, classes=list(classes), videos=True)
    root = data if data.is_dir() else data.parent
    cohort = is_cohort(root) and (data == root or data.name == MANIFEST)
    present = {sample.split for sample in listing.samples}
    split = split or (TEST if TEST in present else ALL)
    if split not in (ALL, *present):
        raise DataError([f"The data mark no image as {split}. Leave out --split, or give them a split."])
    chosen = [sample for sample in listing.samples if split in (ALL, sample.split)]
    used = {s.group for s in listing.samples if split == TEST and s.split in (TRAIN, VAL) and s.group}
    warnings = []
    if crossing := used & {sample.group for sample in chosen}:
        warnings.append(f"OVERLAP: {len(crossing)} of the test groups also have images in train or val.")
    if cohort:
        warnings += _review_warnings(chosen)
        table = root / MIXED_TABLE
        mixed = read_layout(table, lambda label: False, masks=False).samples if table.exists() else []
        mixed = [s for s in mixed if split in (ALL, s.split) or (split == TEST and s.group not in used)]
        chosen = [*map(_unpooled, chosen), *mixed]
    labels = {label: _spelt(label, classes) for label in {sample.label for sample in chosen}}
    matches = {label: right_classes(label, classes) for label in labels.values()}
    chosen = [
        replace(s, split=None, label=labels[s.label], mask=s.mask if matches[labels[s.label]] else None)
        for s in chosen
    ]
    videos = {sample.path for sample in chosen if _is_sequence(sample.path)}
    if videos and data.is_dir() and not any(found or _is_known(label) for label, found in matches.items()):
        raise UsageError(
            f"No folder in {data} is named after a class of the model or a type of stone. If they are "
            "procedures' folders, give the laboratory's sheet with --lab."
        )
    samples, copies = _checked(chosen, videos, listing, out)
    if not samples:
        raise DataError([f"{data} holds no labelled image."])
    others, hidden = hide_names([sample for sample in samples if not matches[sample.label]])
    samples = sorted([s for s in samples if matches[s.label]] + others, key=lambda sample: sample.digest)
    if alone := sum(sample.group is None for sample in samples):
        warnings.append(
            f"NO GROUPS were given for {alone} of {len(samples)} images, so each counts as a specimen of its "
            "own. If several show one stone or patient, the intervals are far too narrow."
        )
    stills = [sample for sample in samples if sample.path not in videos]
    return Inputs(
        specimens := _gather(samples, videos, root, classes),
        split,
        warnings + nonzero({"Exact copies of other images were left out": copies}) + hidden,
        Flow(len(specimens)),
        _as_classes(_without_bookkeeping(stills) if cohort else stills, classes),
        listing.warnings,
        cohort={sample.group for sample in listing.samples if cohort and sample.group},
    )


def _checked(
    chosen: list[Sample], videos: set[Path], listing: Listing, out: Path
) -> tuple[list[Sample], int]:
    """The samples with their digests, and how many copies were left out.

    A file's name may be a patient's, so faults are listed in `out`, and the error only counts them.
    """
    unreadable: list[str] = []
    conflicts: list[str] = []
    readable, _ = audit.inspect([sample for sample in chosen if sample.path not in videos], unreadable)
    readable += [replace(s, digest=reading.fingerprint(s.path).hex()) for s in chosen if s.path in videos]
    # Of an image and its copy under MIX, the one that knows its view stays.
    samples = audit.drop_copies(sorted(readable, key=lambda sample: sample.view in (None, "MIX")), conflicts)
    faults = {
        "Faults in the manifest or the folders": listing.problems,
        "Images or masks that are missing or unusable": unreadable,
        "Copies of one image under two labels": conflicts,
    }
    if faults := {kind: lines for kind, lines in faults.items() if lines}:
        text = "".join("\n  ".join([f"{kind}:", *lines]) + "\n" for kind, lines in faults.items())
        write_file(out / PROBLEMS, text)
        counts = nonzero({kind: len(lines) for kind, lines in faults.items()})
        raise DataError([*counts, f"{out / PROBLEMS} names each."])
    (out / PROBLEMS).unlink(missing_ok=True)
    return samples, len(readable) - len(samples)


def _is_sequence(path: Path) -> bool:
    """Whether it is a video or has several frames. A broken file counts as a still."""
    try:
        with opened(path) as stream:
            if is_video(stream, LIMITS):
                return True
            return open_stills(stream.read(LIMITS.image_bytes + 1), LIMITS).count > 1
    except InputError:
        return False


def _gather(samples: list[Sample], videos: set[Path], root: Path, classes: Classes) -> list[Specimen]:
    """A stone is a group's files of one label and, if a manifest has that column, of one procedure."""
    by_truth = defaultdict(list)
    for sample in samples:
        extras, path = dict(sample.extras), sample.path
        name = sample.group or str(path.relative_to(root) if path.is_relative_to(root) else path)
        name = ", ".join(filter(None, [name, extras.get("procedure", "").casefold()]))
        truth = Truth.from_label(name, sample.specimen, sample.label, classes)
        if (known := with_shares(sample, classes)).shares and (truth.mixed or known.main == sample.label):
            truth = replace(truth, composition=extras["composition"])
        by_truth[truth].append(sample)
    return [
        Specimen(
            truth,
            tuple(sample.path for sample in own),
            any(sample.path in videos for sample in own),
            tuple(sample.digest for sample in own if sample.path not in videos),
            (own[0].group,) if own[0].group else (),
        )
        for truth, own in sorted(by_truth.items(), key=lambda item: item[0].name)
    ]


def hide_names(samples: list[Sample]) -> tuple[list[Sample], list[str]]:
    """Number the labels that may be patients' names: those of their own group, or all if they are many."""
    labels = {s.label for s in samples if s.label != NO_STONE and not find_mineral(s.label)}
    if len(labels) <= _MOST_LABELS:
        labels &= {sample.label for sample in samples if sample.label.casefold() == sample.group}
    names = {label: f"untaught {number}" for number, label in enumerate(sorted(labels), 1)}
    warnings = nonzero({"Untaught labels that may be patients' names were replaced by numbers": len(names)})
    return [replace(s, label=names.get(s.label, s.label)) for s in samples], warnings


def _is_known(label: str) -> bool:
    return label == NO_STONE or is_other_stone(label) or all(map(find_mineral, label.split("+")))


def _spelt(label: str, classes: Classes) -> str:
    """As the model spells it. A label that is not the model's stays, unless it means `no_stone`."""
    pooled = next(filter(is_other_stone, classes), None) if is_other_stone(label) else None
    return find_label(label, classes) or pooled or (NO_STONE if is_no_stone(label) else label)


def _as_classes(stills: list[Sample], classes: Classes) -> list[Sample]:
    """A component takes the name of the model's one subtype of it. With several, it counts only by stone."""
    names = {label: right_classes(label, classes) or [label] for label in {s.label for s in stills}}
    names |= {label: [label] for label in classes}
    return [replace(s, label=names[s.label][0]) for s in stills if len(names[s.label]) == 1]


def _unpooled(sample: Sample) -> Sample:
    """Under the laboratory's type in place of `other_stone`, since another model may know that type."""
    component = dict(sample.extras).get("component")
    return replace(sample, label=component) if component and is_other_stone(sample.label) else sample


def _without_bookkeeping(stills: list[Sample]) -> list[Sample]:
    """Mixed stones count only by stone, and of a cohort's columns only the device is worth a table."""
    return [
        replace(still, extras=tuple(pair for pair in still.extras if pair[0] == "device"))
        for still in stills
        if still.label != MIXED
    ]


def _review_warnings(frames: list[Sample]) -> list[str]:
    waiting = sum(
        not (frame.mask or is_no_stone(frame.label) or ("mask_confirmed", "yes") in frame.extras)
        for frame in frames
    )
    warning = (
        f"{waiting} of these {len(frames)} frames have not been reviewed. Those that show no stone count "
        "against the model in the results by frame."
    )
    return [warning] * bool(waiting)
