"""Draw docs/speed.svg from the saved results: each job beside the fastest peer that was run."""

import sys

import matplotlib.pyplot as plt

from benchmarks.harness import ROOT, Row, load

BENCHMARKS = {"pipeline": "Text", "kinds": "Chats and pairs", "loader": "Batches"}
COLOURS = ["#2a6fb0", "#2f8f6b", "#c9772b"]


def closest_races(name: str) -> list[Row]:
    races: dict[str, Row] = {}
    for row in (row for case in load(name).values() for row in case["rows"]):
        if row.get("times as fast") and "limit" not in row["peer"]:
            rivals = races.get(row["work"], row), row
            races[row["work"]] = min(rivals, key=lambda race: race["times as fast"])
    return list(races.values())


def main(path: str = str(ROOT / "docs/speed.svg")) -> None:
    groups = {title: closest_races(name) for name, title in BENCHMARKS.items()}
    if not any(groups.values()):
        sys.exit("no results are saved; run `python -m benchmarks.pipeline` first")
    plt.rcParams |= {"svg.hashsalt": "speed", "svg.fonttype": "none", "font.size": 9}
    height = 1.2 + 0.22 * sum(map(len, groups.values()))
    figure, axes = plt.subplots(figsize=(8, height), layout="constrained")
    for (title, rows), colour in zip(groups.items(), COLOURS, strict=True):
        if rows:
            ratios = [row["times as fast"] for row in rows]
            works = [row["work"] for row in rows]
            bars = axes.barh(works, [x - 1 for x in ratios], left=1, color=colour, label=title)
            labels = [f"{row['times as fast']:.1f}× {row['peer']}" for row in rows]
            for bar, label in zip(bars, labels, strict=True):
                place = max(1, 1 + bar.get_width()), bar.get_center()[1]
                axes.annotate(label, place, (4, 0), textcoords="offset points", va="center")
    axes.set_xscale("log", base=2)
    axes.set_xlim(axes.get_xlim()[0] * 0.9, axes.get_xlim()[1] * 2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("times as fast as the fastest peer measured")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(y=0.01)
    axes.invert_yaxis()
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(groups), frameon=False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
