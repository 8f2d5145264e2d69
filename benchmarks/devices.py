"""The service on a GPU against the same machine's CPU: requests a second, and whether the answers agree.

python benchmarks/devices.py [--model DIR] [--images FOLDER] [--replicas N...] [--device cuda|cpu]

Without --images, it sends 1080p phantoms. With --device cpu, the CPU stands in for the GPU.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from pathlib import Path

import cv2
import httpx
from harness import BARE, ask, captures, leader, serving

from lithoscope import Result

_SECONDS = 4
_CLIENTS = 4  # for each replica, to keep it busy
_REQUESTS = {"default": {}, "bare": BARE}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--images", type=Path, help="a folder that holds only images")
    parser.add_argument("--replicas", type=int, nargs="+", default=[1, 4], help="processes that share it")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    arguments = parser.parse_args()
    folder, model = arguments.images, arguments.model
    files = [path.read_bytes() for path in sorted(folder.iterdir())] if folder else captures(1080, 4)
    with ExitStack() as stack:
        gpu, cpu = (
            [stack.enter_context(serving(model, device=device)) for _ in range(max(arguments.replicas))]
            for device in (arguments.device, "cpu")
        )
        print(f"{gpu[0].get('/model').json()['device']} against {cv2.getNumberOfCPUs()} cores")
        _compare(_results(gpu[0], files), _results(cpu[0], files))
        for name, options in _REQUESTS.items():
            for replicas, clients in [(1, 1), *((count, _CLIENTS) for count in arguments.replicas)]:
                ours, plain = (_rate(side[:replicas] * clients, files, options) for side in (gpu, cpu))
                print(
                    f"{name}, {replicas * clients} at once on {replicas} of the replicas: "
                    f"{ours:.1f} requests a second, {ours / plain:.2f} times the CPU's {plain:.1f}"
                )


def _results(service: httpx.Client, files: list[bytes]) -> list[Result]:
    with ThreadPoolExecutor(_CLIENTS) as pool:
        return [Result.model_validate_json(reply) for reply in pool.map(partial(ask, service), files)]


def _compare(ours: list[Result], expected: list[Result]) -> None:
    pairs = list(zip(ours, expected, strict=True))
    same = [(a, b) for a, b in pairs if (a.status, leader(a)) == (b.status, leader(b))]
    gaps = [abs(a.classes[0].probability - b.classes[0].probability) for a, b in same if a.classes]
    print(
        f"The same status and leading class for {len(same)} of {len(pairs)} images; "
        f"the {len(gaps)} leading probabilities differ by at most {max(gaps, default=0):.0e}"
    )


def _rate(clients: list[httpx.Client], files: list[bytes], options: dict[str, str]) -> float:
    """Each client sends its next file as soon as it has an answer."""
    start, queue = time.perf_counter(), cycle(files)

    def send(service: httpx.Client) -> int:
        count = 0
        while time.perf_counter() < start + _SECONDS:
            ask(service, next(queue), **options)
            count += 1
        return count

    with ThreadPoolExecutor(len(clients)) as pool:
        return sum(pool.map(send, clients)) / (time.perf_counter() - start)


if __name__ == "__main__":
    main()
