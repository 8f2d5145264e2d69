"""The service on a GPU against the same machine's CPU: requests a second, and whether the answers agree.

python benchmarks/devices.py [--model DIR] [--images FOLDER] [--device cuda|cpu]

Without --images, it sends 1080p phantoms. With --device cpu, the CPU stands in for the GPU.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path

import cv2
import httpx
from harness import captures, leader, serving

from lithoscope import Result

_SECONDS = 4
_CLIENTS = 1, 8
_REQUESTS = {"default": {}, "bare": {"descriptors": "none", "overlays": "none"}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--images", type=Path, help="a folder that holds only images")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    arguments = parser.parse_args()
    folder, model = arguments.images, arguments.model
    files = [path.read_bytes() for path in sorted(folder.iterdir())] if folder else captures(1080, 4)
    with serving(model) as cpu, serving(model, device=arguments.device) as gpu:
        print(f"{gpu.get('/model').json()['device']} against {cv2.getNumberOfCPUs()} cores")
        _compare(_results(gpu, files), _results(cpu, files))
        for name, options in _REQUESTS.items():
            for clients in _CLIENTS:
                ours, plain = (_rate(service, files, options, clients) for service in (gpu, cpu))
                print(
                    f"{name}, {clients} at once: {ours:.1f} requests a second, "
                    f"{ours / plain:.2f} times the CPU's {plain:.1f}"
                )


def _ask(service: httpx.Client, options: dict[str, str], file: bytes) -> bytes:
    return service.post("/classify", content=file, params=options).raise_for_status().content


def _results(service: httpx.Client, files: list[bytes]) -> list[Result]:
    with ThreadPoolExecutor(max(_CLIENTS)) as pool:
        return [Result.model_validate_json(reply) for reply in pool.map(partial(_ask, service, {}), files)]


def _compare(ours: list[Result], expected: list[Result]) -> None:
    pairs = list(zip(ours, expected, strict=True))
    same = [(a, b) for a, b in pairs if (a.status, leader(a)) == (b.status, leader(b))]
    gaps = [abs(a.classes[0].probability - b.classes[0].probability) for a, b in same if a.classes]
    print(
        f"The same status and leading class for {len(same)} of {len(pairs)} images; "
        f"the {len(gaps)} leading probabilities differ by at most {max(gaps, default=0):.0e}"
    )


def _rate(service: httpx.Client, files: list[bytes], options: dict[str, str], clients: int) -> float:
    start, queue = time.perf_counter(), cycle(files)

    def send(_: int) -> int:
        count = 0
        while time.perf_counter() < start + _SECONDS:
            _ask(service, options, next(queue))
            count += 1
        return count

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(send, range(clients))) / (time.perf_counter() - start)


if __name__ == "__main__":
    main()
