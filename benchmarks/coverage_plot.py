"""The three panels of docs/images/statistics.png."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, ScalarFormatter

TARGET = {"color": "0.35", "linestyle": "--", "linewidth": 1}


def _coverage(axes: Axes, coverages: list) -> None:
    for method in dict.fromkeys(result.method for result in coverages):
        points = [(result.cases, result.least) for result in coverages if result.method == method]
        axes.plot(*zip(*points, strict=True), marker="o", markersize=3, linewidth=1, label=method)
    axes.axhline(0.95, **TARGET)
    axes.set(title="Least coverage over the grid", xlabel="cases", xscale="log", ylim=(0.925, 1.002))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend(loc="lower left", frameon=False, fontsize=9)


def _widths(axes: Axes, sizes: tuple[int, ...], ratios: dict[str, list[float]]) -> None:
    for name, row in ratios.items():
        style = {"color": "black", "linewidth": 2} if name == "all four" else {"linewidth": 1}
        axes.plot(sizes, row, marker="o", markersize=3, label=name, **style)
    axes.axhline(0.75, **TARGET)
    axes.set(title="Width of exact_score@1 ÷ the default's", xlabel="paired cases", ylim=(0.5, 1))
    axes.legend(loc="upper right", frameon=False, fontsize=9)


def _releases(axes: Axes, allows: dict) -> None:
    rows = np.arange(len(allows))
    for column, (name, colour) in enumerate((("no guard", "0.7"), ("guard", "C0"), ("own labels", "C1"))):
        shares = [found[column] for found in allows.values()]
        bars = axes.barh(rows + (column - 1) * 0.28, shares, 0.26, label=name, color=colour)
        axes.bar_label(bars, fmt="{:.1%}", padding=2, fontsize=8)
    names = [f"{then:.0%} → {now:.0%}, judge passes\n{judge[0]:.0%} of failures" for then, now, judge in allows]
    axes.set_yticks(rows, names, fontsize=9)
    axes.set(title="ALLOW at a floor of 80%", xlim=(0, 1.15), xticks=np.linspace(0, 1, 5))
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend(loc="upper center", bbox_to_anchor=(0.4, -0.06), ncols=3, frameon=False, fontsize=9)


def draw(path: Path, coverages: list, sizes: tuple[int, ...], ratios: dict[str, list[float]], allows: dict) -> None:
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    _coverage(left, coverages)
    _widths(middle, sizes, ratios)
    _releases(right, allows)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
