"""What every evaluation leaves: numbers that name no one, one page, a table of the stones, and plots."""

import base64
import codecs
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from lithoscope.errors import UsageError
from lithoscope.io.atomic import atomic_write
from lithoscope.io.spelling import as_text
from lithoscope.stones import find_stone
from lithoscope_training.cohort.tables import as_csv
from lithoscope_training.evaluation.measures import Numbers
from lithoscope_training.evaluation.plots import PLOTS, draw_plots
from lithoscope_training.evaluation.study import Study, number

METRICS, REPORT, STONES = "metrics.json", "report.html", "stones.csv"


def nonzero(counts: Mapping[str, int], ending: str = "") -> list[str]:
    """A sentence for each thing that happened."""
    return [f"{what}: {count}.{ending}" for what, count in counts.items() if count]


def with_interval(estimate: Numbers, style: str = ".0%") -> str:
    interval = " to ".join(format(end, style) for end in estimate["interval"] or ())
    return format(estimate["value"], style) + (f" (95% interval {interval})" if interval else "")


def type_name(label: str, unit: str) -> str:
    stone = find_stone(label) if unit == "stones" else None
    return f"{label} ({stone.name})" if stone and stone.name.casefold() != label.casefold() else label


def headline(measured: Numbers, unit: str) -> str:
    if not measured["count"]:
        return f"There are no {unit} to count."
    whole = f"Of {number(measured['count'], unit)} from {number(measured['patients'], 'patients')}"
    answered, right, wrong = (measured[name]["count"] for name in ("answered", "right", "wrong"))
    named = f"{answered} got ok: {right} right and {wrong} wrong" if answered else "none got ok"
    leading = f"{measured['accuracy']['count']}, or {with_interval(measured['accuracy'])}"
    return f"{whole}, {named}. The leading type was right for {leading}."


def summary_lines(numbers: Numbers) -> Iterator[str]:
    """The main figures, for a terminal."""
    study, unit = numbers["study"], numbers["study"]["unit"]
    yield from (f"Excluded {count}: {cause}" for cause, count in study["flow"]["excluded"].items())
    yield headline(study, unit)
    for part in filter(lambda part: len(part) > 1, (study["months"], study["models"])):
        yield from (f"  {name}: {headline(own, unit)}" for name, own in part.items())
    if frames := numbers.get("frames"):
        right = frames["accuracy_when_ok"]["value"]
        yield (
            f"{number(frames['count'], 'stills')} of taught classes: "
            f"balanced accuracy {with_interval(frames['balanced_accuracy'], '.3f')}; "
            f"{frames['ok']['value']:.1%} ok" + ("." if right is None else f", {right:.1%} of them right.")
        )


def as_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def as_jpeg(png: bytes, width: int | None = None) -> str:
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    if width:
        picture.thumbnail((width, picture.height))
    picture.save(stream := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return as_address("image/jpeg", stream.getvalue())


def check_folder(out: Path | None) -> None:
    if out and out.is_file():
        raise UsageError(f"{out} is a file, and --out takes a folder.")


def write_file(path: Path, content: str | bytes, *, private: bool = True) -> None:
    """A new folder is for its owner alone, since a report holds patients' pictures or names."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with atomic_write(path, private=private) as stream:
        stream.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


def publish(study: Study, path: Path | None, parts: Numbers, **private: Any) -> Numbers:
    """The study's numbers and these `parts` go to `path`, and the rest beside it. The page sees all."""
    numbers = {"format": 1, "study": study.numbers(), **parts}
    if not path:
        return numbers
    loader, plots, records = PackageLoader(__package__, "pages"), draw_plots(numbers), study.records()
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.globals |= {"headline": headline, "type_name": type_name, "unit": study.unit}
    pages.globals["plots"] = {name: as_address("image/svg+xml", svg) for name, svg in plots.items()}
    private |= {"records": records, "details": study.flow.details}
    rows: list[Iterable[object]] = [*records[:1], *(record.values() for record in records)]  # under the keys
    cells = [[as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    write_file(path.with_name(STONES), codecs.BOM_UTF8 + as_csv(cells))  # first, as Excel may hold it open
    write_file(path.with_name(REPORT), pages.get_template("report.html.jinja").render(numbers | private))
    write_file(path, json.dumps(numbers, indent=1, ensure_ascii=False, allow_nan=False) + "\n", private=False)
    for name in PLOTS:  # one of an earlier report must not pass for this one's
        (path.parent / f"plots/{name}.svg").unlink(missing_ok=True)
    for name, svg in plots.items():
        write_file(path.parent / f"plots/{name}.svg", svg, private=False)
    return numbers
