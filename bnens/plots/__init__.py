"""Pictures of models, in one style that is safe for color-blind readers.

Each function draws on `ax`, or on a new figure of a size that fits, and returns the axes. Start with `plot_structure`::

    bnens.plots.plot_structure(model).figure.savefig("network.png")

- What a model is: `plot_structure`, `plot_table`, and for an ADE `plot_decisions`.
- What a table holds: `plot_interactions`.
- Why it answers so: `plot_effect` for a feature, and `plot_explanation` for a row.
- How well it does: `plot_confusion`, `plot_calibration`, `plot_roc`, `plot_precision_recall` and `plot_gains`.
- Which model is better: `plot_comparison` on one data set, and `plot_ranks` over several.
- Why an ensemble works: `plot_ensemble_curve`, `plot_diversity`, `plot_structural_diversity` and `plot_diversity_path`.
"""

from bnens.plots._comparison import plot_comparison, plot_ranks
from bnens.plots._curves import plot_calibration, plot_gains, plot_precision_recall, plot_roc
from bnens.plots._diversity_path import plot_diversity_path
from bnens.plots._ensembles import plot_diversity, plot_ensemble_curve, plot_structural_diversity
from bnens.plots._explanation import plot_effect, plot_explanation
from bnens.plots._heat_maps import plot_confusion, plot_table
from bnens.plots._interactions import plot_decisions, plot_interactions
from bnens.plots._structure import plot_structure

__all__ = [
    "plot_calibration",
    "plot_comparison",
    "plot_confusion",
    "plot_decisions",
    "plot_diversity",
    "plot_diversity_path",
    "plot_effect",
    "plot_ensemble_curve",
    "plot_explanation",
    "plot_gains",
    "plot_interactions",
    "plot_precision_recall",
    "plot_ranks",
    "plot_roc",
    "plot_structural_diversity",
    "plot_structure",
    "plot_table",
]
