"""Tables and the README's picture, from one run of the benchmarks.

pytest --benchmark --benchmark-long --benchmark-data=DIR --benchmark-json=run.json
python -m benchmarks.report run.json docs/speed-ups.png
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

PICTURED = {
    "adult (25,000 rows): fit": "Census table, 25,000 rows",
    "fashion (10,000 rows): fit": "Images, 10,000 rows",
    "reviews (8,000 rows): fit": "Sparse text, 8,000 rows",
    "diamonds, SVR (20,000 rows): fit": "Regression, 20,000 rows",
    "adult (4,000 rows): search": "Search over C and gamma",
    "leave-one-out 1000": "Leave-one-out, 1,000 rows",
    "permutation test 500": "Permutation test, 500 rows",
    "labels 5000": "Twelve labels at once",
    "tanimoto 5000": "Fingerprint kernel",
    "sum 5000": "Sum of two kernels",
}


def read(path):
    """For each name: fastsmo's seconds, the fastest peer, and the speed-up over it."""
    results = {}
    for run in json.loads(Path(path).read_text())["benchmarks"]:
        seconds, peers = run["stats"]["min"], run["extra_info"]["peers"]
        peer = min(peers, key=peers.get, default=None)
        results[run["extra_info"]["name"]] = seconds, peer, peer and peers[peer] / seconds
    return results


def rounded(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def cell(seconds, peer, ratio):
    time = f"{rounded(seconds)} s" if seconds >= 1 else f"{rounded(1000 * seconds)} ms"
    return f"{time}, {rounded(ratio)}×" if peer else time


def tables(results):
    """One for the real data, and one with a small and a large size of everything else."""
    real, sized = ["| Job | Time and ratio | Fastest peer |", "|---|--:|---|"], defaultdict(list)
    for name, result in sorted(results.items(), key=lambda item: item[0].lower()):
        if match := re.fullmatch(r"(.*) (\d+)", name):
            sized[match[1]].append((int(match[2]), cell(*result)))
        else:
            real.append(f"| {name} | {cell(*result)} | {result[1] or ''} |")
    generated = ["| Job | Sizes | Small | Large |", "|---|---|--:|--:|"]
    for name, runs in sized.items():
        sizes, cells = zip(*sorted(runs), strict=True)
        generated.append(f"| {name} | {'; '.join(f'{n:,}' for n in sizes)} | {' | '.join(cells)} |")
    return "\n".join(real), "\n".join(generated)


def draw(results, path):
    bars = sorted((results[name][2], title) for name, title in PICTURED.items() if name in results)
    ratios, titles = zip(*bars, strict=True)
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    ax = figure.subplots()
    ax.bar_label(
        ax.barh(titles, ratios, color="#0072B2"), [f"{rounded(r)}×" for r in ratios], padding=3
    )
    ax.set(xscale="log", xlim=(1, 1.5 * max(ratios)), xlabel="times as fast as the fastest peer")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    print(*tables(results := read(sys.argv[1])), sep="\n\n")
    draw(results, sys.argv[2])
