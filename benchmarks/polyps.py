"""How good the masks are, from clicks, from proposals and from a bundle's stone finder; and how quick.

python benchmarks/polyps.py POLYPS [--only clicks proposals finder speed] [--split train] [--department DIR]

`--split train` leaves `test` unread: its first 100 frames then teach, and the others are scored.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from harness import on_canvas

from lithoscope import Limits
from lithoscope.image.arrays import Mask, Pixels
from lithoscope.image.geometry import whole
from lithoscope.media.footage import open_footage
from lithoscope.media.sources import read_frame
from lithoscope.observe.field_of_view import find_view
from lithoscope.observe.honeycomb import remove_honeycomb
from lithoscope.observe.stone import StoneFinder
from lithoscope_training.config.recipes import BackboneRecipe
from lithoscope_training.data.burned_in import read_without_text
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.masks import read_mask
from lithoscope_training.data.samples import TRAIN, Sample
from lithoscope_training.export.finder import finder_graph
from lithoscope_training.segmentation.clicks import Click, click
from lithoscope_training.segmentation.encoder import Encoder, Features, default_encoder
from lithoscope_training.segmentation.finder import fit_finder
from lithoscope_training.segmentation.head import Example
from lithoscope_training.segmentation.proposer import Proposer, example

MARKED = 20
_DRAWS = 5
_REPEATS = 15

encoder = cache(default_encoder)


@dataclass(eq=False)
class Known:
    frame: Pixels
    mask: Mask
    path: Path
    sliver: bool = False  # a stone on its way in or out, for which either answer will do

    @cached_property
    def features(self) -> Features:
        return encoder().encode(self.frame)

    def marked(self, mask: Mask | None) -> Example:
        return example(self.frame, self.features, mask)

    def dice(self, mask: Mask | None) -> float:
        """The answer "no stone" scores 0."""
        return 0.0 if mask is None else float(2 * (mask & self.mask).sum() / (mask.sum() + self.mask.sum()))

    def clicked(self, count: int, proposer: Proposer | None = None) -> list[Mask]:
        """The mask after each click. A click goes to the point deepest inside what is still wrong."""
        clicks, masks = [], [np.zeros_like(self.mask)]
        for _ in range(count):
            missed, extra = _deepest(self.mask & ~masks[-1]), _deepest(masks[-1] & ~self.mask)
            clicks.append(Click(*max(missed, extra)[1:], on_stone=missed >= extra))
            masks.append(click(self.frame, self.features, clicks, proposer))
        return masks[1:]


def _deepest(region: Mask) -> tuple[float, int, int]:
    """Depth, x and y."""
    depths = cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    _, depth, _, (x, y) = cv2.minMaxLoc(depths)
    return depth, x, y


@cache
def read_stills(folder: Path) -> list[Known]:
    return [
        Known(read_frame(path, Limits()), read_mask(folder / "mask" / f"{path.stem}.png"), path)
        for path in sorted(folder.glob("*.jpg"))
    ]


def read_department(folder: Path) -> Iterator[Known]:
    """About a frame a second from what `lithoscope phantoms --procedures` wrote."""
    for procedure in json.loads((folder / "truth.json").read_text())["procedures"]:
        for recording in procedure["recordings"]:
            path, stones = folder / recording["file"], {s["frame"]: s for s in recording["stone_frames"]}
            with path.open("rb") as stream, open_footage(stream, Limits()) as footage:
                frames, due = [(one.moment.number, one.pixels) for one in footage.samples()], 0
            for number, frame in frames:
                if number < due:
                    continue
                due, mask = number + recording["rate"], np.zeros(frame.shape[:2], np.uint8)
                if stone := stones.get(number):
                    cv2.fillPoly(mask, [np.array(stone["outline"], np.int32)], 1)
                yield Known(frame, mask > 0, path, sliver=bool(stone and stone["share"] < 0.1))


def speed(frames: list[Known]) -> None:
    frame = on_canvas(frames[0].frame, np.random.default_rng(0))
    features, examples = encoder().encode(frame), [one.marked(one.mask) for one in frames[:MARKED]]
    proposer = Proposer(examples)
    y, x = np.median(np.argwhere(frame.min(axis=2) > 40), axis=0)
    jobs: dict[str, Callable[[], object]] = {
        "encoding a 1080p frame": lambda: encoder().encode(frame),
        "a click on it": lambda: click(frame, features, [Click(x, y)], proposer),
        "a click on a frame that is not encoded yet": lambda: click(
            frame, encoder().encode(frame), [Click(x, y)], proposer
        ),
        f"fitting to {MARKED} frames": lambda: Proposer(examples),
        "stone or no stone": lambda: proposer.guess(features),
        "a proposed mask": lambda: proposer.mask(frame, features),
    }
    for name, job in jobs.items():
        times = []
        for _ in range(_REPEATS):
            wall, cpu = time.perf_counter(), time.process_time()
            job()
            times.append((time.perf_counter() - wall, time.process_time() - cpu))
        wall, cpu = map(median, zip(*times, strict=True))
        print(f"{name}: {1000 * wall:.1f} ms, and {1000 * cpu:.1f} ms of CPU")


def draw(frames: list[Known], count: int, seed: int) -> list[Known]:
    return [frames[index] for index in np.random.default_rng(seed).permutation(len(frames))[:count]]


def show(name: str, values: list[float], digits: int = 3) -> None:
    print(f"{name}: {np.mean(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})")


def clicks(name: str, frames: list[Known]) -> None:
    marked = draw(frames, MARKED, 0)
    proposer = Proposer([one.marked(one.mask) for one in marked])
    others = [one for one in frames if one not in marked]
    for kind, learnt in (("before anything is learnt", None), ("with a proposer", proposer)):
        dice = np.mean([list(map(one.dice, one.clicked(3, learnt))) for one in others], axis=0)
        print(f"{name}, {len(others)} frames, Dice after 1, 2 and 3 clicks, {kind}: {dice.round(3)}")


def proposals(taught: list[Known], scored: list[Known]) -> None:
    sources: dict[str, Callable[[Known], Mask]] = {
        "the set's masks": lambda one: one.mask,
        "two clicks each": lambda one: one.clicked(2)[-1],
    }
    for name, source in sources.items():
        dice, doubted = [], []
        for seed in range(_DRAWS):
            proposer = Proposer([one.marked(source(one)) for one in draw(taught, MARKED, seed)])
            ordered = sorted(scored, key=lambda one: -proposer.guess(one.features).doubt)
            scores = [one.dice(proposer.mask(one.frame, one.features)) for one in ordered]
            dice.append(float(np.mean(scores)))
            doubted.append(float(np.mean(scores[: len(scores) // 5])))
        show(f"Dice of proposals, from {name}", dice)
        show("  of the least certain fifth", doubted)


def department(folder: Path) -> None:
    frames = list(read_department(folder))
    stones = [one for one in frames if one.mask.any() and not one.sliver]
    empties = [one for one in frames if not one.mask.any()]
    print(f"department: {len(stones)} frames with a stone, {len(empties)} without, {len(frames)} in all")
    clicks("department", stones)
    rounds: dict[int, list[tuple[float, float, float]]] = {8: [], 14: [], 20: []}
    for seed in range(_DRAWS):
        marked = draw(stones, 5, seed) + draw(empties, 3, seed)
        examples = [one.marked(one.clicked(1)[0] if one.mask.any() else None) for one in marked]
        for count in range(len(marked), max(rounds) + 1):
            proposer, rest = Proposer(examples), [one for one in frames if one not in marked]
            if count in rounds:
                found = [(one, proposer.mask(one.frame, one.features)) for one in rest if not one.sliver]
                false = np.mean([mask is not None for one, mask in found if not one.mask.any()])
                missed = np.mean([mask is None for one, mask in found if one.mask.any()])
                dice = np.mean([one.dice(mask) for one, mask in found if one.mask.any()])
                rounds[count].append((100 * float(false), 100 * float(missed), float(dice)))
            marked.append(new := max(rest, key=lambda one: proposer.guess(one.features).doubt))
            examples.append(new.marked(new.clicked(1)[0] if new.mask.any() else None))
    for count, results in rounds.items():
        names = ("% of stone-free frames with a mask", "% of stones missed", "Dice")
        for name, values in zip(names, zip(*results, strict=True), strict=True):
            show(f"{count} marked, {name}", list(values), 3 if name == "Dice" else 1)


def finder(taught: list[Known], scored: list[Known]) -> None:
    """As a bundle serves it. The set has no groups, so each frame is one."""
    samples = [
        Sample(
            one.path, "polyp", one.path.stem, TRAIN, mask=one.path.parent / "mask" / f"{one.path.stem}.png"
        )
        for one in taught
    ]
    for name in ("convnext_tiny", "resnet18"):
        fitted, results = fit_finder(Encoder(BackboneRecipe(name=name)), Dataset(samples, [], {}, []), seed=0)
        served, dice = StoneFinder(finder_graph(fitted), "cpu"), []
        for one in scored:
            frame = remove_honeycomb(read_without_text(Sample(one.path, "polyp")))
            outline = served.find(frame, find_view(frame))
            dice.append(one.dice(outline.mask(whole(frame), frame.shape[1], frame.shape[0])))
        print(
            f"Dice of the stone finder on {name}: {np.mean(dice):.3f}, with {dice.count(0)} of {len(dice)} "
            f"missed; cross-validated on the frames that taught it: {results.dice:.3f}"
        )


def main() -> None:
    parts = ["clicks", "proposals", "finder", "speed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("polyps", type=Path)
    parser.add_argument("--only", nargs="*", choices=parts, default=parts)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--department", type=Path, help="what `lithoscope phantoms --procedures 40` wrote")
    arguments = parser.parse_args()
    frames = read_stills(arguments.polyps / "train")

    def split() -> tuple[list[Known], list[Known]]:
        if arguments.split == "train":
            return frames[:100], frames[100:]
        return frames, read_stills(arguments.polyps / "test")

    jobs = {
        "clicks": lambda: clicks("polyps/train", frames),
        "proposals": lambda: proposals(*split()),
        "finder": lambda: finder(*split()),
        "speed": lambda: speed(frames),
    }
    for name in arguments.only:
        jobs[name]()
    if arguments.department:
        department(arguments.department)


if __name__ == "__main__":
    main()
