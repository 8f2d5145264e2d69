"""A whole calibration: every threshold, fitted in turn on held-out inputs through the code that serves.

First comes all that decides what a frame shows. Then the observations decide when a type may be named.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from lithoscope.bundle.manifest import Band, Calibration, CaseCalibration, Manifest
from lithoscope.decide.mixed_stone import fit_mixed_share
from lithoscope.decide.screening import fit_limits
from lithoscope.decide.verdict import LEAST_CONFIDENT, Verdict, conclude
from lithoscope.image.arrays import FloatArray, Mask
from lithoscope_training.calibration.bounds import Outcomes, specimen_weights, specimens_needed
from lithoscope_training.calibration.held_out import HeldOut, Observed, names, was_found
from lithoscope_training.calibration.thresholds import NEVER_OK, fit_plausible, fit_temperature, fit_types
from lithoscope_training.config.recipes import ExportRecipe
from lithoscope_training.data.samples import Sample
from lithoscope_training.data.shares import is_mixed

_CASES_PER_SPECIMEN = 8
_MOST_VIEWS = 8  # in such a case
_FALSELY_MIXED = 0.25  # of the error rate: the share of pure stones that may be called mixed
_MIXED_SHARES = np.linspace(0.1, 0.3, 9).round(3).tolist()  # among which a recording's is chosen
_EDGES = (0.99, 0.9, 0.7, 0.5)  # of the bands
_LEAST_SPECIMENS = 20  # a band with fewer joins its neighbour


class Calibrated(NamedTuple):
    calibration: Calibration
    unnamed: dict[str, Outcomes]  # for each type that is not named, the answers that would have named it


def calibrate_frames(images: list[HeldOut], recipe: ExportRecipe) -> Calibration:
    """The limits, the temperature and a frame's share for `mixed`, from pure stones of the taught types."""
    rate, groups = recipe.error_rate, len({image.sample.specimen for image in images})
    limits = fit_limits(
        [(i.frame, i.model.manifest, i.model.ood) for i in images], groups, recipe.rejection_rate
    )
    calibration = Calibration(error_rate=rate, thresholds=limits)
    answered = [(image, found) for image in images if (found := image.assess(calibration)).used]
    if not answered:
        return calibration
    samples = [image.sample for image, _ in answered]
    labels = [entry.label for entry in images[0].model.manifest.classes]
    temperature = fit_temperature(
        np.array([[*(found.observation.logits or {}).values()] for _, found in answered]),
        np.array([labels.index(sample.label) for sample in samples]),
        specimen_weights(samples),
    )
    calibration = calibration.model_copy(update={"temperature": temperature})
    parts = [(found.used, image.frame.lattice, image.manifest(calibration)) for image, found in answered]
    return _with(calibration, mixed_share=fit_mixed_share(parts, _FALSELY_MIXED * rate))


def calibrate_answers(
    stills: list[Observed], recordings: list[Observed], manifest: Manifest, *, independent: bool
) -> Calibrated:
    """Which types are named, from what probability, and with what record. Every stone counts, as it came.

    The `manifest` has what `calibrate_frames` gave. Unless the images are `independent`, one without a group
    may be of a stone that the model has learnt, and supports nothing.
    """
    groups, base = {one.sample.specimen for one in (*stills, *recordings)}, manifest.calibration

    def for_stills(unit: CaseCalibration) -> Calibration:
        limits = _with(base, plausible=unit.plausible, confident=unit.confident, by_type=unit.by_type)
        return limits.model_copy(update={"bands": unit.bands, "groups": len(groups)})

    unit, unnamed = _fit_unit(stills, manifest, for_stills, independent=independent)
    frames = for_stills(unit)
    # Recordings of a few patients would say less than the stills of all.
    filmed = 2 * len({one.sample.specimen for one in recordings}) >= len(groups) > 0
    cases, case = recordings if filmed else _sets_of_stills(stills, base.error_rate), None
    if cases:
        manifest = manifest.model_copy(update={"calibration": frames})
        share = _fit_mixed_share(cases, manifest) if filmed else None

        def for_cases(unit: CaseCalibration) -> CaseCalibration:
            return unit.model_copy(update={"recordings": filmed, "mixed_share": share})

        fitted, lacking = _fit_unit(
            cases,
            manifest,
            lambda unit: frames.model_copy(update={"case": for_cases(unit)}),
            independent=independent,
        )
        case, unnamed = for_cases(fitted), lacking if filmed else unnamed
    supported = bool(unit.by_type or (case and case.by_type))
    return Calibrated(frames.model_copy(update={"case": case, "supported": supported}), unnamed)


def _with(calibration: Calibration, **limits: object) -> Calibration:
    return calibration.model_copy(update={"thresholds": calibration.thresholds.model_copy(update=limits)})


def _naming_all(manifest: Manifest, plausible: float) -> CaseCalibration:
    every = {entry.label: LEAST_CONFIDENT for entry in manifest.classes}
    return CaseCalibration(plausible=plausible, confident=LEAST_CONFIDENT, by_type=every, bands=[])


def _verdicts(inputs: Sequence[Observed], manifest: Manifest, calibration: Calibration) -> list[Verdict]:
    trial = manifest.model_copy(update={"calibration": calibration})
    return [conclude(one.observations, trial) for one in inputs]


def _fit_unit(
    inputs: list[Observed],
    manifest: Manifest,
    using: Callable[[CaseCalibration], Calibration],
    *,
    independent: bool,
) -> tuple[CaseCalibration, dict[str, Outcomes]]:
    """For stills, or for cases. `using` puts the unit's thresholds in their place in a calibration."""
    rate, labels = manifest.calibration.error_rate, [entry.label for entry in manifest.classes]
    first = _verdicts(inputs, manifest, using(_naming_all(manifest, 0)))
    true = [
        sum(score.probability for score in verdict.answer.classes if names(score.label, one.sample.main))
        for one, verdict in zip(inputs, first, strict=True)
    ]
    taught = list(compress((one.sample for one in inputs), true))  # no threshold could keep any other in
    plausible = fit_plausible(np.array(list(filter(None, true))), specimen_weights(taught), rate)

    inputs = [
        one
        for one, verdict in zip(inputs, first, strict=True)
        if verdict.answer.classes and (one.sample.group or independent)
    ]
    verdicts = _verdicts(inputs, manifest, using(_naming_all(manifest, plausible)))
    samples = [one.sample for one in inputs]
    outcomes = Outcomes.of(samples, list(map(_is_right, samples, verdicts)))
    probabilities = np.array([verdict.answer.classes[0].probability for verdict in verdicts])
    leaders = np.array([verdict.answer.classes[0].label for verdict in verdicts], str)
    eligible = np.array([verdict.answer.status == "ok" for verdict in verdicts], bool)
    mixed = np.array([bool(verdict.mixture) for verdict in verdicts], bool)

    sure = {label: eligible & (leaders == label) for label in labels if not manifest.is_other_stone(label)}
    by_type = fit_types({label: (probabilities[own], outcomes[own]) for label, own in sure.items()}, rate)
    bands = _bands(probabilities, mixed, outcomes, ok=False, mixed=True)
    for label in labels:
        leads = (leaders == label) & ~mixed
        named = leads & eligible & (probabilities >= by_type.get(label, np.inf))
        bands += _bands(probabilities, leads & ~named, outcomes, ok=False, label=label)
        bands += _bands(probabilities, named, outcomes, ok=True, label=label) if label in by_type else []
    unnamed = {label: outcomes[own] for label, own in sure.items() if label not in by_type}
    confident = min(by_type.values(), default=NEVER_OK)
    return CaseCalibration(plausible=plausible, confident=confident, by_type=by_type, bands=bands), unnamed


def _is_right(sample: Sample, verdict: Verdict) -> bool:
    named = [part.label for part in verdict.mixture] or [verdict.answer.classes[0].label]
    return any(names(one, sample.main) for one in named) and all(was_found(one, sample) for one in named)


def _bands(
    probabilities: FloatArray,
    among: Mask,
    outcomes: Outcomes,
    *,
    ok: bool,
    label: str | None = None,
    mixed: bool | None = None,
) -> list[Band]:
    """For one kind of answer, in rising order. The first begins at 0."""
    records = {}
    for edge in () if mixed else _EDGES:
        above = among & (probabilities >= edge)
        if min(outcomes[above].count, outcomes[among & ~above].count) >= _LEAST_SPECIMENS:
            records[edge], among = outcomes[above].record(), among & ~above
    records[0] = outcomes[among].record()
    return [
        Band(ok=ok, least=edge, label=label, mixed=mixed, record=records[edge]) for edge in sorted(records)
    ]


def _fit_mixed_share(recordings: list[Observed], manifest: Manifest) -> float | None:
    """The least share at which few pure stones are called mixed. The next stone counts as one of them.

    Those that are mixed at any share are left out: they would raise it until real mixtures pass for one type.
    """
    pure = [one for one in recordings if not is_mixed(one.sample.label) and not one.sample.second]
    if not any(frame.shares for one in pure for frame in one.observations):
        return None
    calibration, weights = manifest.calibration, specimen_weights([one.sample for one in pure])

    def called_mixed(share: float) -> float:
        case = _naming_all(manifest, 0).model_copy(update={"mixed_share": share})
        verdicts = _verdicts(pure, manifest, calibration.model_copy(update={"case": case}))
        return float(weights @ [bool(verdict.mixture) for verdict in verdicts])

    allowed = max(0, _FALSELY_MIXED * calibration.error_rate * (weights.sum() + 1) - 1)
    most = called_mixed(_MIXED_SHARES[-1]) + allowed + 1e-9
    return float(next(share for share in _MIXED_SHARES if called_mixed(share) <= most))


def _sets_of_stills(stills: list[Observed], rate: float) -> list[Observed]:
    """Random draws of each specimen's stills. Empty if too few specimens have several."""
    by_stone: dict[str, list[Observed]] = defaultdict(list)
    for still in stills:
        by_stone[still.sample.stone] += [still] if still.observations[0].logits else []
    several = [views for views in by_stone.values() if len(views) > 1]
    rng, cases = np.random.default_rng(0), []
    for views in several if len(several) >= specimens_needed(rate) else ():
        sizes = rng.integers(2, min(_MOST_VIEWS, len(views)) + 1, _CASES_PER_SPECIMEN)
        for chosen in sorted({tuple(sorted(rng.permutation(len(views))[:size])) for size in sizes}):
            cases.append(Observed(views[0].sample, [views[index].observations[0] for index in chosen]))
    return cases
