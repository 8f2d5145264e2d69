"""From observations to a verdict. A still, a case, a sighting, live video and calibration all come here.

Every frame weighs as much as the time that it stands for. What shows in a recording for only an instant is
a stray frame: it neither names a type nor stands against one. What lasts, counts, however long the rest is.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import compress
from statistics import mode
from typing import NamedTuple

import numpy as np

from lithoscope.bundle.manifest import Band, Calibration, CaseCalibration, Manifest, Thresholds
from lithoscope.decide.advice import reasons_for
from lithoscope.families.registry import family_of
from lithoscope.image.arrays import FloatArray, Mask, softmax
from lithoscope.media.sampling import FINE_GAP
from lithoscope.observe.observation import Observation
from lithoscope.observe.same_view import same_view, same_views
from lithoscope.result import Answer, ClassScore, Component, ModelInfo, Prediction, ReasonCode, SkipCode

MOMENT = 2.2  # seconds: a frame that is held for this long was meant to be seen
LEAST_CONFIDENT = 2 / 3  # sure answers must not make room for ones that are little better than a toss-up
_NEAR = 1.25  # seconds to each side of a frame, in which others bear it out
_STILL = 1.0  # seconds that a still stands for, beside recordings
_DISSENT = 0.25  # this share of the time is too much to overrule
_WHILE_IT_LASTS = 1.5
_TRACE = 0.1  # of the area: a type that shows less is not there yet
_MOST_REASONS = 3
_PROBE = np.s_[..., ::37]  # enough of a signature to tell most views apart
_TICK = 1e-6


class Verdict(NamedTuple):
    answer: Answer
    weights: FloatArray  # each observation's share in it
    left_out: list[ReasonCode | SkipCode | None]  # why an observation has none
    mixture: list[Component]  # whose `shown` is an index into the observations


class Persistence:
    """Which observations of a kind last, and which are strays. Recordings are taken end to end.

    A frame vouches for one fine gap at most, since what lay between two samples was not seen. So something
    lasts if three samples show it, or every frame of over a second. A still was chosen, and always lasts.
    """

    def __init__(self, observations: Sequence[Observation], length: float | None = None) -> None:
        """`length` is that of the whole recording, if these are only a part of it."""
        self.seconds = np.array([_STILL if one.seconds is None else one.seconds for one in observations])
        self._recorded = np.array([one.seconds is not None for one in observations], bool)
        seconds, held = (
            values[self._recorded] for values in (self.seconds, np.array([one.held for one in observations]))
        )
        self._vouched = np.where(held >= MOMENT, seconds, seconds.clip(max=FINE_GAP))
        self._step = min(FINE_GAP, (length or seconds.sum()) / 6)  # a third of a short clip is enough
        middles, each = np.cumsum(seconds) - seconds / 2, np.arange(len(seconds))
        self._first = np.minimum(middles.searchsorted(middles - _NEAR), each - 1).clip(0)
        self._after = np.maximum(middles.searchsorted(middles + _NEAR), each + 2).clip(max=len(seconds))

    def lasting(self, kind: Mask) -> Mask:
        """Those of the kind that lie in a stretch where it lasts."""
        middles = kind[self._recorded] & (self._support(kind) > 2 * self._step + _TICK)
        return kind & self._with_stills(self._sum_near(middles) > 0, True)

    def strays(self, kind: Mask) -> Mask:
        """Those of the kind that no frame near them bears out."""
        return kind & self._with_stills(self._support(kind) <= self._step + _TICK, False)

    def _support(self, kind: Mask) -> FloatArray:
        return self._sum_near(self._vouched * kind[self._recorded])

    def _sum_near(self, values: FloatArray) -> FloatArray:
        sums = np.concatenate([[0], np.cumsum(values)])
        return np.asarray(sums[self._after] - sums[self._first])

    def _with_stills(self, recorded: Mask, stills: bool) -> Mask:
        every = np.full(len(self._recorded), stills)
        every[self._recorded] = recorded
        return every


def conclude(
    observations: Sequence[Observation],
    manifest: Manifest,
    *,
    doubt: ReasonCode | None = None,
    length: float | None = None,
) -> Verdict:
    """The verdict on observations of one stone, in the order in which they were made.

    `doubt` is a reason against `ok` that they do not show. `length` is as for `Persistence`.
    """
    persistence, repeated = Persistence(observations, length), _repeated(observations)
    in_view = persistence.lasting(np.array([one.logits is not None for one in observations])) & ~repeated
    unfamiliar = persistence.lasting(np.array([one.unfamiliar for one in observations]))
    # A model that cannot tell stone from tissue calls tissue unfamiliar too.
    causes = [one.faults[0] for one in compress(observations, unfamiliar)]
    foreign = mode(causes) if causes and manifest.preprocessing.finds_stone else None
    if in_view.any():
        answer, weights, mixture = _weigh(observations, persistence, in_view, manifest, doubt or foreign)
    else:
        answer = _reject(observations, persistence, manifest, foreign)
        weights, mixture = np.zeros(len(in_view)), []
    left_out = [
        None if weight else SkipCode.DUPLICATE if twin else next(iter(one.faults), ReasonCode.TOO_BRIEF)
        for one, weight, twin in zip(observations, weights, repeated, strict=True)
    ]
    return Verdict(answer, weights, left_out, mixture)


def _weigh(
    observations: Sequence[Observation],
    persistence: Persistence,
    in_view: Mask,
    manifest: Manifest,
    doubt: ReasonCode | None,
) -> tuple[Answer, FloatArray, list[Component]]:
    """The answer of the frames `in_view`, and each observation's share in it. Tables are frames × classes."""
    labels, calibration = [entry.label for entry in manifest.classes], manifest.calibration
    logits = np.array([[(one.logits or {}).get(label, 0.0) for label in labels] for one in observations])
    leads = in_view[:, None] & (logits.argmax(axis=1)[:, None] == np.arange(len(labels)))
    weights = persistence.seconds * in_view
    leaning = weights @ leads / weights.sum()
    strays = np.transpose([persistence.strays(kind) for kind in leads.T])
    if 1 - leaning.max() < _DISSENT - _TICK:  # otherwise it is the stone that is doubtful
        weights = weights * ~np.delete(strays, leaning.argmax(), axis=1).any(axis=1)
    counted, weights = weights > 0, weights / weights.sum()
    mean = _mean_probability(logits[counted], weights[counted])
    leader, own = labels[mean.argmax()], softmax(logits)
    # A surface that is surely not of the leading type stands against it, even if its own type is in doubt.
    ruled_out = ~leads[:, mean.argmax()] & (own[:, mean.argmax()] < calibration.thresholds.plausible)
    against = persistence.lasting(in_view & ruled_out)
    disputed = 1 - leaning[mean.argmax()] >= _DISSENT - _TICK
    rivals = (leads & ~strays if disputed else leads[against]).any(axis=0)

    several = _differ(list(compress(observations, counted)))
    filmed = any(one.seconds is not None for one in compress(observations, counted))
    case = calibration.case if several else None
    # The types of which frames are sure by themselves, in all that they show or in a part.
    parts = in_view[:, None] & np.array([[label in one.mixed for label in labels] for one in observations])
    sure = calibration.thresholds.confident if calibration.one_record else LEAST_CONFIDENT
    shown = leads & (_is_clear(own, sure, calibration.thresholds) & ~parts.any(axis=1))[:, None]
    if filmed and case and case.mixed_share:
        # One frame's shares are noisy. So a type needs the share on average, or more of it while it lasts.
        shares = np.array([[one.shares.get(label, 0.0) for label in labels] for one in observations])
        throughout = weights @ shares > case.mixed_share
        parts = in_view[:, None] & (shares > _WHILE_IT_LASTS * case.mixed_share)
    else:
        throughout = parts[counted].any(axis=0) & (weights @ parts.any(axis=1) >= _DISSENT - _TICK)
    lasting = np.array([persistence.lasting(kind).any() for kind in (shown | parts).T])
    types = set(compress(labels, lasting | throughout))
    mixed = types | {leader} if types - {leader} else set()
    if weights @ [one.atypical for one in observations] >= 0.5 - _TICK and not mixed:
        doubt = doubt or ReasonCode.UNFAMILIAR
    answer = _answer(
        mean,
        manifest,
        case or calibration.thresholds,
        _bands(calibration, several=several, filmed=filmed),
        mixed=mixed,
        rivals=list(compress(labels, rivals)),
        doubt=doubt or (ReasonCode.CLOSE_CALL if disputed or against.any() or not types else None),
    )
    return answer, weights, _components(observations, persistence, weights, sorted(mixed, key=labels.index))


def _bands(calibration: Calibration, *, several: bool, filmed: bool) -> list[Band]:
    """The records that were measured on this kind of input: one view, several stills, or a recording."""
    if several and calibration.case:
        return calibration.case.bands if calibration.case.recordings in (None, filmed) else []
    return calibration.bands or [] if calibration.one_record or not several else []


def _components(
    observations: Sequence[Observation], persistence: Persistence, weights: FloatArray, labels: list[str]
) -> list[Component]:
    """The types of a mixed stone, the largest first. Tables are frames × types."""
    if not labels:
        return []
    shares = np.array([[one.share(label) for label in labels] for one in observations])
    shares = (shares + _TICK) * (weights > 0)[:, None]
    totals = weights @ shares
    # A type has appeared once it shows, for more than an instant, half as much as it comes to show.
    filmed = np.array([one.seconds is not None for one in observations])
    evident = [persistence.lasting(filmed & (column >= column.max() / 2)) for column in shares.T]
    elapsed = np.cumsum(persistence.seconds * filmed * (weights > 0))
    onsets = np.array([elapsed[kind.argmax()] if kind.any() else np.nan for kind in evident])
    components = []
    for k, label in enumerate(labels):
        before = elapsed < onsets[k]
        absent = weights[before] @ shares[before, k] < _TRACE * weights[before].sum()
        best = max(
            np.flatnonzero(weights).tolist(),
            key=lambda at: (round(shares[at, k], 1), observations[at].area, observations[at].sharpness),
        )
        later = bool(absent and shares[best, k] > 2 * _TRACE and (onsets[k] - onsets >= MOMENT).any())
        components.append(Component(label=label, share=totals[k] / totals.sum(), later=later, shown=best))
    return sorted(components, key=lambda component: -component.share)


def _repeated(observations: Sequence[Observation]) -> Mask:
    """The stills that repeat a sharper one. Those that disagree never do, however alike they look."""
    kinds, repeated = defaultdict(list), np.zeros(len(observations), bool)
    for at, one in sorted(enumerate(observations), key=lambda pair: -pair[1].sharpness):
        if one.seconds is None and one.logits and one.signature is not None:
            kinds[one.leader, one.mixed].append(at)
    for indices in kinds.values():
        views = np.array([observations[at].signature for at in indices], np.float32)
        probes, kept = views[_PROBE].copy(), np.ones(len(views), bool)
        for n in range(1, len(views)):
            near = kept[:n] & same_views(probes[n], probes[:n])
            kept[n] = not same_views(views[n], views[:n][near]).any()
        repeated[indices] = ~kept
    return repeated


def repeats(one: Observation, other: Observation) -> bool:
    if one.signature is None or other.signature is None:
        return False
    return (one.leader, one.mixed) == (other.leader, other.mixed) and same_view(
        one.signature, other.signature
    )


def _differ(observations: Sequence[Observation]) -> bool:
    """Whether they are several views. A recording of one frozen picture is no more than that picture."""
    return any(not repeats(observations[0], other) for other in observations[1:])


def _mean_probability(logits: FloatArray, weights: FloatArray) -> FloatArray:
    """Logits whose softmax is the weighted mean of N × K frames' probabilities, at the frames' mean level.

    The mean of the logits would be surer than any frame, where the frames doubt for different reasons.
    """
    if len(logits) == 1:
        return np.asarray(logits[0])
    levels = np.logaddexp.reduce(logits, axis=1)
    shares = logits - levels[:, None] + np.log(weights)[:, None]
    return np.asarray(np.logaddexp.reduce(shares, axis=0) + weights @ levels)


def _is_clear(probabilities: FloatArray, least: float, thresholds: Thresholds | CaseCalibration) -> Mask:
    """Whether the leading class has the `least` probability, and every other one is ruled out."""
    second, first = np.sort(probabilities).T[-2:]
    return np.asarray((first >= least) & (second < thresholds.plausible) & (least < 1))


def _answer(
    logits: FloatArray,
    manifest: Manifest,
    thresholds: Thresholds | CaseCalibration,
    bands: list[Band],
    *,
    mixed: Collection[str],
    rivals: Collection[str],
    doubt: ReasonCode | None,
) -> Answer:
    """`mixed` and `rivals` are labels that frames showed."""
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
        if score is leader or score.probability >= thresholds.plausible or score.label in (*mixed, *rivals)
    ]
    least = (thresholds.by_type or {}).get(leader.label, thresholds.confident)
    codes: list[ReasonCode] = [doubt] if doubt and doubt is not ReasonCode.CLOSE_CALL else []
    if mixed:
        codes.insert(0, ReasonCode.MIXED)
    elif manifest.is_other_stone(leader.label):
        codes.insert(0, ReasonCode.OTHER_TYPE)
    elif not codes and thresholds.by_type is not None and leader.label not in thresholds.by_type:
        codes.append(ReasonCode.UNPROVEN)
    elif not codes and (doubt or len(plausible) > 1 or not _is_clear(probabilities, least, thresholds)):
        codes.append(ReasonCode.CLOSE_CALL)
    kinds = (None, None), ((None, True) if mixed else (leader.label, None))
    records = [
        band.record
        for band in bands
        if band.ok == (not codes) and (band.label, band.mixed) in kinds and band.least <= leader.probability
    ]
    if ReasonCode.UNFAMILIAR in codes and not manifest.calibration.one_record:
        records = []  # they are of pictures like the training images
    prediction = Prediction(**dict(manifest.classes[order[0]]), probability=leader.probability)
    return Answer(
        model=model_info(manifest),
        status="uncertain" if codes else "ok",
        reasons=reasons_for(codes, manifest),
        prediction=None if codes else prediction,
        plausible=plausible,
        classes=classes,
        track_record=records[-1] if records else None,
    )


def _reject(
    observations: Sequence[Observation],
    persistence: Persistence,
    manifest: Manifest,
    foreign: ReasonCode | None,
) -> Answer:
    """The faults that last, by their time. An unknown surface comes first, however much tissue there is."""
    times: Counter[ReasonCode] = Counter()
    for one, seconds in zip(observations, persistence.seconds, strict=True):
        times.update(dict.fromkeys(one.faults, seconds))
    codes = [code for code, _ in times.most_common()]
    lasting = [c for c in codes if persistence.lasting(np.array([c in o.faults for o in observations])).any()]
    lasting.sort(key=lambda code: code is not foreign)
    glimpsed = any(one.logits for one in observations)
    codes = [*(lasting or codes)[:_MOST_REASONS], *[ReasonCode.TOO_BRIEF] * glimpsed]
    return Answer(
        model=model_info(manifest),
        status="rejected",
        reasons=reasons_for(codes, manifest),
        prediction=None,
        plausible=[],
        classes=[],
    )


def model_info(manifest: Manifest) -> ModelInfo:
    return ModelInfo(id=manifest.id, family=manifest.family, demo=manifest.demo, stones=manifest.stones)
