"""Train on one department's recordings, and judge the model on later ones.

    python benchmarks/department.py collect DEPARTMENT COHORT
    python benchmarks/department.py train COHORT MODEL [--recipe RECIPE] [--seed 0]
    python benchmarks/department.py judge MODEL LATER [LATER ...] [--most N] [--each]

A department is a folder with recordings/, lab.xlsx and truth.json. The last is a list with an entry for each
procedure: its `video`, `fps`, `composition` in percent with the main component first, `arrangement` (`pure`,
`patches`, `core` or `hidden core`), and the stone's `outlines`, one for each frame. They stand in for review.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

import lithoscope
from lithoscope.observe.erasing import view_mask
from lithoscope.stones import component_of
from lithoscope_training.cli.collect import collect
from lithoscope_training.cli.train import train
from lithoscope_training.cohort.key import Key
from lithoscope_training.cohort.store import Change, open_cohort

_STONE, _NO_STONE = 0.05, 0.005  # of the view. A frame between the two is dropped, as a reviewer would.


def read_truth(department: Path) -> list[dict[str, Any]]:
    return list(json.loads((department / "truth.json").read_bytes()))


def make_cohort(department: Path, out: Path) -> None:
    collect(department / "recordings", department / "lab.xlsx", out=out)
    truth = {Path(one["video"]).relative_to("recordings").as_posix(): one for one in read_truth(department)}
    with open_cohort(out) as cohort:
        files, changes = Key.read(out).names, dict[str, Change]()
        for key, frame in cohort.records.frames.items():
            if frame.is_waiting:
                one = truth[files[cohort.records.recordings[frame.recording].sources[0]]]
                view = view_mask(cohort.picture(key))
                outline = np.array(one["outlines"][round(frame.seconds * one["fps"])], np.int32)
                stone = (cv2.fillPoly(np.zeros(view.shape, np.uint8), [outline], 1) > 0) & view
                share = stone.sum() / view.sum()
                changes[key] = {"confirmed": True, "no_stone": bool(share < _NO_STONE)}
                if share >= _STONE:
                    changes[key]["mask"] = cohort.store_mask(stone)
                elif share >= _NO_STONE:
                    changes[key]["dropped"] = True
        cohort.change(changes)


class Judged(NamedTuple):
    components: list[str]  # the laboratory's, the main one first
    arrangement: str
    status: str
    reasons: list[str]
    leader: str
    mixture: list[str]

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def right(self) -> bool:
        return self.leader == self.components[0]


def judge(model: lithoscope.Classifier, department: Path, one: dict[str, Any]) -> Judged:
    case = model.classify_case(department / one["video"], descriptors="none", overlays="none")
    return Judged(
        list(one["composition"]),
        one["arrangement"],
        case.status,
        [reason.code for reason in case.reasons],
        component_of(case.classes[0].label) if case.classes else "",
        [component_of(part.label) for part in case.mixture],
    )


def report(stones: list[Judged]) -> None:
    pure = [one for one in stones if one.arrangement == "pure"]
    visible = [one for one in stones if one.arrangement in ("patches", "core")]
    figures: list[tuple[str, list[Judged], Callable[[Judged], bool]]] = [
        ("ok answers that name the main component", [one for one in stones if one.ok], lambda one: one.right),
        ("pure stones that are ok and right", pure, lambda one: one.ok and one.right),
        ("pure stones whose type leads", pure, lambda one: one.right),
        ("  and is unproven", pure, lambda one: one.right and one.reasons == ["unproven"]),
        ("pure stones called mixed", pure, lambda one: "mixed" in one.reasons),
        ("visibly mixed stones with both named", visible, lambda one: {*one.components} <= {*one.mixture}),
        ("visibly mixed stones that get ok", visible, lambda one: one.ok),
        ("stones that are rejected", stones, lambda one: one.status == "rejected"),
    ]
    for name, among, holds in figures:
        count = sum(map(holds, among))
        print(f"{name}: {count} of {len(among)}" + (f" ({count / len(among):.0%})" if among else ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=("collect", "train", "judge"))
    parser.add_argument("source", type=Path)
    parser.add_argument("targets", type=Path, nargs="+")
    parser.add_argument("--recipe")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--most", type=int, help="procedures of each later department")
    parser.add_argument("--each", action="store_true", help="print every answer")
    args = parser.parse_args()
    if args.step == "collect":
        make_cohort(args.source, args.targets[0])
    elif args.step == "train":
        train(args.source, out=args.targets[0], recipe=args.recipe, seed=args.seed)
    else:
        model = lithoscope.load(args.source)
        for department in args.targets:
            stones = [judge(model, department, one) for one in read_truth(department)[: args.most]]
            print(department, *stones * args.each, sep="\n")
            report(stones)


if __name__ == "__main__":
    main()
