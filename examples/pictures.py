"""Draw the two pictures of the README: a TAN, and irsADE's sign decisions.

Usage: python examples/pictures.py [FOLDER]
"""

import sys
from pathlib import Path

import bnens
from bnens import plots
from bnens.datasets import load_sample

X = load_sample("wine")
y = X.pop("class")
folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")

pictures = {
    "structure.png": plots.plot_structure(bnens.TANClassifier().fit(X, y)),
    "decisions.png": plots.plot_decisions(bnens.from_card("irsade", random_state=0).fit(X, y), max_members=12),
}
for name, ax in pictures.items():
    ax.figure.savefig(folder / name, dpi=130, bbox_inches="tight", metadata={"Software": None})
    print(f"Wrote {folder / name}")
