"""The report's plots, each drawn from the content of `metrics.json` alone."""

import io
import warnings
from collections.abc import Callable
from math import ceil
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lithoscope.result import DESCRIPTORS

Metrics = dict[str, Any]
# Okabe and Ito's, which most colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_MARKERS = "osD^vPX"
_BLUE, _RED, _GREY = _COLOURS[0], _COLOURS[1], "#8a8a8a"
_STYLE: Any = {
    "text.parse_math": False,  # a label with dollars is no formula
    "svg.fonttype": "none",
    "svg.hashsalt": "lithoscope",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
_LONGEST = 18  # characters of a label


def draw_plots(metrics: Metrics) -> dict[str, bytes]:
    """SVG by name, for each part that was measured."""
    study, drawn = metrics["study"], {}
    stills = (metrics.get("frames") or {}) | metrics
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser draws the text
        for name, (key, plot) in PLOTS.items():
            if (part := stills if name.startswith("stills") else study).get(key):
                figure = plot(part | {"rate": study["promise"]["error_rate"]})
                figure.savefig(stream := io.BytesIO(), format="svg", metadata={"Date": None})
                drawn[name] = stream.getvalue()
    return drawn


def _axes(width: float = 5, height: float = 3.8, **settings: Any) -> tuple[Figure, Axes]:
    figure = Figure((width, height))
    return figure, figure.add_subplot(**settings)


def _short(label: str) -> str:
    return label if len(label) <= _LONGEST else label[: _LONGEST - 1] + "…"


def _confusion(part: Metrics) -> Figure:
    counts, names = np.array(part["confusion"]), [_short(label) for label in part["classes"]]
    side = max(3.8, 1.8 + 0.36 * len(names))
    figure, axes = _axes(side + 0.8, side, xlabel="Leading type", ylabel="True type")
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.pcolormesh(np.arange(len(names) + 1), np.arange(len(names)), shares, cmap="Blues", vmin=0, vmax=1)
    axes.invert_yaxis()
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names) + 1), [*names, "rejected"], rotation=35, ha="right")
    axes.set_yticks(range(len(names)), names)
    return figure


def _shares(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure, axes = _axes(xlabel=xlabel, ylabel=ylabel, xlim=(0, 1.02), ylim=(-0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def _bars(axes: Axes, x: list[float], y: list[float], intervals: list[list[float]], **style: Any) -> None:
    axes.errorbar(x, y, np.abs(np.transpose(intervals) - y), fmt="o", capsize=3, **style)


def _reliability(part: Metrics) -> Figure:
    figure, axes = _shares("Probability of the leading type", "Right")
    axes.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=1)
    bins = part["calibration"]["bins"]
    _bars(axes, *([one[key] for one in bins] for key in ("probability", "accuracy", "interval")), color=_BLUE)
    return figure


def _error_curve(part: Metrics) -> Figure:
    figure, axes = _shares("Share answered, the surest first", "Wrong")
    answered, error, intervals = (
        [one[k] for one in part["error_curve"]] for k in ("answered", "error", "interval")
    )
    axes.fill_between(answered, *np.transpose(intervals), color=_BLUE, alpha=0.15, linewidth=0)
    axes.plot(answered, error, ".-", markersize=3, color=_BLUE, label="leading type")
    axes.axhline(part["rate"], linestyle="--", color=_GREY, linewidth=1, label="promised")
    if (right := part["accuracy_when_ok"])["interval"]:
        wrong = [[1 - end for end in reversed(right["interval"])]]
        _bars(axes, [part["ok"]["value"]], [1 - right["value"]], wrong, color=_RED, label="ok answers")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _profiles(metrics: Metrics) -> Figure:
    profiles = metrics["profiles"]
    columns = min(len(profiles), 3 if len(profiles) in (5, 6, 9) else 4)
    rows = ceil(len(profiles) / columns)
    figure, places = Figure((10, 0.6 + 1.9 * rows)), np.arange(len(DESCRIPTORS))
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    bars = {}
    for axes, (label, profile) in zip(grid, profiles.items(), strict=False):
        for kind, shift, colour in (("global", -0.19, _GREY), ("local", 0.19, _BLUE)):
            if profile[kind]:
                bars[kind] = axes.barh(places + shift, list(profile[kind].values()), 0.38, color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_yticks(places, DESCRIPTORS)
        axes.set_title(_short(label))
    grid[0].invert_yaxis()
    for axes in grid[len(profiles) :]:
        axes.set_visible(False)
    figure.supxlabel("Fall in the score when that property is changed", fontsize=10)
    figure.legend(bars.values(), bars, loc="outside upper right", ncols=2)
    return figure


def _tsne(metrics: Metrics) -> Figure:
    figure, axes = _axes(6, 4.6)
    axes.set_axis_off()
    handles = []
    for k, label in enumerate(metrics["labels"]):
        cells, stars = (
            np.reshape([(p["x"], p["y"]) for p in points if p["label"] == label], (-1, 2)).T
            for points in (metrics["latent"]["tsne"][kind] for kind in ("cells", "prototypes"))
        )
        colour, marker = _COLOURS[k % len(_COLOURS)], _MARKERS[(k + k // len(_COLOURS)) % len(_MARKERS)]
        handles.append(axes.scatter(cells[0], cells[1], 18, colour, marker=marker, alpha=0.7, linewidths=0))
        axes.scatter(
            stars[0], stars[1], 170, colour, marker="*", edgecolors="black", linewidths=0.7, zorder=3
        )
    figure.legend(handles, map(_short, metrics["labels"]), loc="outside right center", markerscale=1.6)
    return figure


# By its file's name, each plot and the field that it needs.
PLOTS: dict[str, tuple[str, Callable[[Metrics], Figure]]] = {
    "confusion": ("confusion", _confusion),
    "calibration": ("calibration", _reliability),
    "error": ("error_curve", _error_curve),
}
PLOTS |= {f"stills-{name}": plot for name, plot in PLOTS.items()} | {
    "stills-profiles": ("profiles", _profiles),
    "stills-latent": ("latent", _tsne),
}
