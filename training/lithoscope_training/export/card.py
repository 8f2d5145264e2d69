"""What the model card says of who gave the images, and its warnings, for a reader who is no programmer."""

from collections.abc import Iterable, Iterator

from lithoscope.bundle.manifest import Contributors, Manifest
from lithoscope.result import DEMO_NOTICE
from lithoscope.wording.phrases import listed
from lithoscope_training.calibration.bounds import Outcomes, specimens_needed
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.samples import TEST, VAL, Sample
from lithoscope_training.data.seen import is_pseudonym


def count_contributors(dataset: Dataset, *, independent: bool) -> Contributors:
    """An image without a group counts as a specimen only if the recipe calls the images `independent`."""

    def count(samples: Iterable[Sample]) -> int:
        return len({sample.specimen for sample in samples if sample.group or independent})

    groups = [sample.group for sample in dataset.samples]
    patients = all(group and is_pseudonym(group) for group in groups)
    splits = {name: dataset.split(name) for name in dataset.counts()}
    others = {name: [s for s in (*dataset.mixed, *dataset.unlearnt) if s.split == name] for name in splits}
    return Contributors(
        unit="patients" if patients else "specimens" if independent and not any(groups) else "groups",
        by_split={name: count(samples + others[name]) for name, samples in splits.items()},
        by_class={
            name: {label: count(s for s in samples if s.label == label) for label in dataset.labels}
            for name, samples in splits.items()
        },
        ungrouped=0 if independent else sum(not group for group in groups),
    )


def card_warnings(manifest: Manifest, unmeasured: set[str], unnamed: dict[str, Outcomes]) -> list[str]:
    """`unmeasured` are the classes of which calibration saw no image. `unnamed` is as in `Calibrated`."""
    warnings = list(_never_named(manifest, unnamed))
    if unmeasured:
        names = ", ".join(manifest.class_name(label) for label in sorted(unmeasured))
        warnings.append(
            f"Too few specimens of {names} were given to check it on: nothing is measured for them."
        )
    return [
        *warnings,
        *_mixtures(manifest),
        _untaught(manifest),
        *_on_test(manifest),
        *[DEMO_NOTICE] * manifest.demo,
    ]


def _never_named(manifest: Manifest, unnamed: dict[str, Outcomes]) -> Iterator[str]:
    calibration, rate = manifest.calibration, manifest.calibration.error_rate
    aim = f"at most {100 * rate:g} in 100"
    if not calibration.supported:
        yield (
            "This model never names a type (it gives no `ok`). It was checked on too little, or did too "
            f"poorly, to show that {aim} of its answers would be wrong."
        )
    stills, cases = calibration.thresholds.by_type or {}, calibration.case and calibration.case.by_type
    if lacking := [
        f"{manifest.class_name(label)} {found.record().right} of {found.count}"
        for label, found in unnamed.items()
        if label not in stills and label not in (cases or ())
    ]:
        needed = [f"{(n := specimens_needed(rate, wrong)) - wrong} of {n}" for wrong in range(3)]
        yield (
            "Some types can lead but are never named, since too few sure answers for them were right: "
            f"{', '.join(lacking)}. To show that {aim} are wrong takes at least {needed[0]}, {needed[1]} or "
            f"{needed[2]}, each from another patient or specimen."
        )
    one, several = "a single picture", "a video or several views together"
    for own, other, where in ((stills, cases, several), (cases, stills, one)) if cases is not None else ():
        if only := [manifest.class_name(label) for label in own or () if label not in (other or ())]:
            yield f"It does not name {listed(only)} for {where}. There, the rate could not be shown."


def _mixtures(manifest: Manifest) -> Iterator[str]:
    results = (manifest.recording_results or manifest.results).get(VAL)
    counts = [
        f"{manifest.class_name(label)} was found in {found.count} of {found.of}, and claimed falsely in "
        f"{false.count} of {false.of}"
        for label, tally in ((results and results.by_class) or {}).items()
        if (found := tally.found_second) and (false := tally.claimed_falsely) and found.of + false.of
    ]
    if counts:
        yield (
            "It can miss a second component, or claim one that is not there. Of the "
            f"{'recordings' if manifest.recording_results else 'images'} in which a type was a second "
            f"component, and of those that it called mixed with that type: {'; '.join(counts)}."
        )


def _untaught(manifest: Manifest) -> str:
    left_out = manifest.calibration.left_out or {}
    shares = [f"{manifest.class_name(label)} {share:.0%}" for label, share in left_out.items()]
    risk = "It can mistake a type that it was not taught for one that it was. "
    if not shares or not manifest.calibration.supported:  # a model that names no type would show 0% for each
        return risk + "How often has not been measured."
    return (
        f"{risk}With each type left out of training in turn, this share of its images was named as another "
        f"type: {', '.join(shares)}."
    )


def _on_test(manifest: Manifest) -> list[str]:
    if not (test := manifest.results.get(TEST)):
        return [
            "No images were set aside for a final test. Its results come from the images that were also "
            "used to set how sure it must be, so expect it to do somewhat worse."
        ]
    aim = 1 - manifest.calibration.error_rate
    tests = {"images": test, "recordings": (manifest.recording_results or {}).get(TEST)}
    return [
        f"In the final test, {what} for {share:.1%} of {kind}, short of the {100 * aim:g}% aimed at."
        for kind, results in tests.items()
        if results
        for what, share in (
            ("the type that it named was right", results.accuracy_when_ok),
            ("the true type was among those that it did not rule out", results.coverage),
        )
        if share is not None and share < aim
    ]
