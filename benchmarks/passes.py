"""Count the pictures that pass a bundle's graphs, from which the least time of a job follows.

As a program, it is the `lithoscope` command, and leaves the counts and its peak memory in the file that is
its first argument.
"""

import atexit
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from lithoscope.bundle.session import Graph
from lithoscope.cli import main

counts = Counter[int]()  # by the pictures' side, which tells the stone finder from the network
_run = Graph.run


def _counted(graph: Graph, rows: Any, names: Any = None) -> Any:
    counts[graph.shape[0]] += len(rows)
    return _run(graph, rows, names)


def _peak_megabytes() -> float:
    """`getrusage` would count the memory of the process that started this one."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


Graph.run = _counted  # type: ignore[method-assign, assignment]

if __name__ == "__main__":
    file = Path(sys.argv.pop(1))
    atexit.register(lambda: file.write_text(json.dumps([list(counts.items()), _peak_megabytes()])))
    main()
