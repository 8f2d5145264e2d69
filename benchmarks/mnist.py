"""Write MNIST as image files with a manifest, the last 5,000 training images being `val`.

python benchmarks/mnist.py mnist.npz DIR
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

_VALIDATION = 5000


def main(archive: Path, folder: Path) -> None:
    arrays, rows = np.load(archive), ["path,label,split"]
    for part in ("train", "test"):
        (folder / part).mkdir(parents=True, exist_ok=True)
        images, labels = arrays[f"x_{part}"], arrays[f"y_{part}"]
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            Image.fromarray(image).save(folder / part / f"{number}.png")
            held_out = part == "train" and number >= len(images) - _VALIDATION
            rows.append(f"{part}/{number}.png,{label},{'val' if held_out else part}")
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
