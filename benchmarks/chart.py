"""Draw docs/speed.svg from the saved results: each job beside the fastest peer that was run."""

import sys

import matplotlib.pyplot as plt

from benchmarks.harness import ROOT, Row, load

PANELS = {"dvc repro": ["pipeline", "scale", "kinds"], "the loader": ["loader"]}


def closest_races(name: str) -> list[Row]:
    races: dict[str, Row] = {}
    for row in (row for case in load(name).values() for row in case["rows"]):
        if row.get("times as fast") and "limit" not in row["peer"]:
            rivals = races.get(row["work"], row), row
            races[row["work"]] = min(rivals, key=lambda race: race["times as fast"])
    return list(races.values())


def draw(axes: plt.Axes, title: str, rows: list[Row]) -> None:
    for place, row in enumerate(rows):
        ratio = row["times as fast"]
        axes.barh(place, ratio - 1, left=1, color="#2a6fb0" if ratio >= 1 else "#c9772b")
        label, end = f"{ratio:.1f}× {row['peer']}", (max(ratio, 1), place)
        axes.annotate(label, end, (4, 0), textcoords="offset points", va="center")
    ratios = [row["times as fast"] for row in rows]
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(1, *ratios), max(1, *ratios) * 4)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_yticks(range(len(rows)), [row["work"] for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_title(title, loc="left", fontweight="bold")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)


def main(path: str = str(ROOT / "docs/speed.svg")) -> None:
    panels = {
        title: rows
        for title, names in PANELS.items()
        if (rows := [row for name in names for row in closest_races(name)])
    }
    if not panels:
        sys.exit("no results are saved; run `python -m benchmarks.pipeline` first")
    plt.rcParams.update({"svg.hashsalt": "speed", "font.size": 9})
    size = 6 * len(panels), 1.2 + 0.22 * max(map(len, panels.values()))
    figure = plt.figure(figsize=size, layout="constrained")
    for number, (title, rows) in enumerate(panels.items(), 1):
        draw(figure.add_subplot(1, len(panels), number), title, rows)
    figure.supxlabel("times as fast as the fastest peer measured")
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
