"""Draw the results of `run.py --json` as a chart that reads on light and on dark backgrounds."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

INK = "#7d8590"
SERIES = {  # label, colour and marker
    "adlir": ("adlir", "#2f81f7", "o"),
    "torch": ("torch.compile", "#d9730d", "s"),
    "jax": ("JAX", "#1f9d74", "^"),
}
STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color", "grid.color"), INK),
    "font.size": 11,
    "svg.hashsalt": "adlir",  # The same results give the same file.
}
MEAN = "geometric mean"

Ratios = dict[str, dict[str, float]]  # by column, then by kernel


def over_hand(results: dict) -> Ratios:
    """Only a column that has a time for every kernel gets a mean."""
    hand, ratios = results["hand"], {}
    for column in SERIES:
        times = {name: cell["ms"] for name, cell in results.get(column, {}).items()}
        found = {n: ms / hand[n]["ms"] for n, ms in times.items() if ms and hand[n]["ms"]}
        if len(found) == len(hand):
            found[MEAN] = geometric_mean(found.values())
        if found:
            ratios[column] = found
    return ratios


def draw(title: str, names: list[str], ratios: Ratios) -> Figure:
    """A bar runs from the hand-written time, 1, to each other time."""
    rows = {name: float(k) for k, name in enumerate(names)} | {MEAN: len(names) + 0.4}
    height = 1.3 + len(rows) * (0.16 + 0.14 * len(ratios))
    figure = Figure(figsize=(8, height), layout="constrained")
    axes = figure.subplots()
    for index, (column, found) in enumerate(ratios.items()):
        label, colour, marker = SERIES[column]
        shift = (index - (len(ratios) - 1) / 2) * 0.26
        xs, ys = list(found.values()), [rows[name] + shift for name in found]
        axes.hlines(ys, 1, xs, colour, linewidth=2.5)
        axes.plot(xs, ys, marker, color=colour, markersize=6, label=label)
        for x, y in zip(xs, ys, strict=True):
            side, offset = ("left", 7) if x >= 1 else ("right", -7)
            text = f"{x:.2f}" if x < 10 else f"{x:.0f}"
            place = {"textcoords": "offset points", "ha": side, "va": "center"}
            axes.annotate(text, (x, y), (offset, -0.5), color=colour, fontsize=9, **place)
    axes.axvline(1, color=INK, linewidth=1, zorder=1)
    axes.axhline(len(names) - 0.3, color=INK, linewidth=0.5)
    axes.set_xscale("log")
    axes.margins(x=0.09)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel(f"time over the hand-written gradient's (less is faster)\n{title}")
    axes.set_yticks(list(rows.values()), list(rows))
    axes.set_ylim(rows[MEAN] + 0.6, -0.6)
    axes.tick_params(length=0)
    axes.grid(axis="x", alpha=0.2)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(ratios), frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file")
    parser.add_argument("chart", type=Path, help="the .svg or .png file to write")
    options = parser.parse_args()
    try:
        results = json.loads(options.results.read_text())
        device, ratios = results["title"].partition(",")[0], over_hand(results)
    except (OSError, ValueError, KeyError, TypeError) as problem:
        parser.error(f"{options.results} is not the results of a GPU run: {problem!r}")
    if not ratios:
        parser.error(f"{options.results} has no times to set beside the hand-written ones")
    with matplotlib.rc_context(STYLE):
        figure = draw(device, list(results["hand"]), ratios)
        try:
            figure.savefig(options.chart, transparent=True, metadata={"Date": None})
        except (OSError, ValueError) as problem:
            parser.error(str(problem))


if __name__ == "__main__":
    main()
