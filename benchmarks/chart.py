"""Draws the speed tables of docs/performance.md: each peer's time over Granum's, for each workload.

python benchmarks/chart.py
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
COLOURS = {"NumPy": "C0", "JAX": "C1"}
PEERS = {"Two cores": ["NumPy", "JAX"], "One H100": ["JAX"]}


def times(section: str) -> dict[str, dict[str, float]]:
    """By library and workload, from the first table under a heading."""
    table = re.search(rf"### {section}\n.*?((?:\|[^\n]*\n)+)", (DOCS / "performance.md").read_text(), re.DOTALL)[1]
    header, _, *rows, _ = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return {name: {row[0]: float(row[k].replace(",", "")) for row in rows} for k, name in enumerate(header[1:], 1)}


figure, panels = plt.subplots(1, len(PEERS), figsize=(9, 4.2), layout="constrained", sharey=True)
for axes, (section, peers) in zip(panels, PEERS.items()):
    table, height = times(section), 0.8 / len(peers)
    for number, peer in enumerate(peers):
        ratios = [table[peer][name] / ours for name, ours in table["Granum"].items()]
        places = [row - 0.4 + (number + 0.5) * height for row in range(len(ratios))]
        axes.barh(places, [ratio - 1 for ratio in ratios], height, 1, color=COLOURS[peer], label=peer)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(title=section, xscale="log", xlim=(0.7, 150), xlabel="the peer's time over Granum's")
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100], map(str, ticks))
    axes.set_yticks(range(len(ratios)), table["Granum"])
    axes.legend(loc=(0.6, 0.17))
panels[0].invert_yaxis()
figure.savefig(DOCS / "images/speed.png", dpi=110)
