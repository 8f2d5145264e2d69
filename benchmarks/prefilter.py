"""What a bundle's prefilter saves and what it changes, against the same bundle without it.

python benchmarks/prefilter.py [--model DIR] [--frames DATA] [--count N]

Without `--frames` it uses phantoms: as they are, and with all or half of the stone in another hue.
"""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from lithoscope import Limits
from lithoscope.bundle.folder import PREFILTER
from lithoscope.classifier import load_engine
from lithoscope.engine import Engine
from lithoscope.frame.assessment import Assessment
from lithoscope.image.arrays import Pixels
from lithoscope.io.sources import read_frame
from lithoscope.phantoms.scene import Phantom, render
from lithoscope.stones import STONES
from lithoscope_training.data.dataset import list_data


def recoloured(phantoms: list[Phantom], share: float) -> Iterator[Pixels]:
    rng = np.random.default_rng(0)
    for phantom in phantoms:
        hsv = cv2.cvtColor(phantom.frame, cv2.COLOR_RGB2HSV)
        hsv[..., 0] = (hsv[..., 0].astype(int) + rng.integers(8, 173)) % 180
        columns = np.arange(phantom.mask.shape[1])
        part = phantom.mask & (columns <= np.quantile(np.nonzero(phantom.mask)[1], share))
        yield np.where(part[..., None], cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), phantom.frame)


def look(engine: Engine, frame: Pixels) -> tuple[Assessment, int]:
    with patch.object(engine.network, "_fetch", wraps=engine.network._fetch) as fetch:
        return engine.analyse(frame).assessment, sum(len(call.args[1]) for call in fetch.call_args_list)


def report(name: str, frames: Iterable[Pixels], engine: Engine) -> None:
    files = {name: data for name, data in engine.bundle.files.items() if name != PREFILTER}
    without, rows = Engine(replace(engine.bundle, files=files), "cpu"), []
    for frame in frames:
        (ours, few), (plain, many) = look(engine, frame), look(without, frame)
        kept, found = (np.array([o.cells & o.shows_stone for o in one.outputs]) for one in (ours, plain))
        ok, was_ok = (one.answer.status == "ok" for one in (ours, plain))
        same = ours.answer.status == plain.answer.status
        rows.append((1, few, many, (kept & found).sum(), found.sum(), same, ok and not was_ok, was_ok))
    count, few, many, kept, found, same, gained, was_ok = np.sum(rows, axis=0)
    print(
        f"{name}, {count} frames: {few / many:.0%} of the cells are run, and {kept / found:.1%} of the "
        f"stone is kept; {same} keep their status; {was_ok} are ok without it, and {gained} others with it"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--frames", type=Path)
    parser.add_argument("--count", type=int, default=20, help="phantoms of each type")
    arguments = parser.parse_args()
    engine = load_engine(arguments.model, "cpu")
    if engine.prefilter is None:
        raise SystemExit("This bundle has no prefilter.")
    if arguments.frames:
        samples = list_data(arguments.frames).samples
        return report(arguments.frames.name, (read_frame(one.path, Limits()) for one in samples), engine)
    rng = np.random.default_rng(2027)
    phantoms = [render(rng, [stone.label]) for stone in list(STONES) * arguments.count]
    report("As they are", (phantom.frame for phantom in phantoms), engine)
    report("Another hue", recoloured(phantoms, 1), engine)
    return report("Half in another hue", recoloured(phantoms, 0.5), engine)


if __name__ == "__main__":
    main()
