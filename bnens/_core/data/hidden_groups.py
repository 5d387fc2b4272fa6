# MOVED
# ruff: noqa
# fmt: off
from bnens._core.data.keys import _SCREENED_ROWS, _MOST_COLUMNS, _RICH, _FEWEST_GROUPS, _TIMES_CHANCE, _SHARED_CLASS, _UNRELATED_CLASS, _PROBES, _MOST_MEASUREMENTS, _ROUNDS, _REACHES, _MOAT, _CLOSE, _LOOSE, _LINKS, find_hidden_groups, _marking_columns, _scales_of_close_rows, _are_in_clusters, _is_rich, _points, _squared_distances, _linked, _class_sharing, _is_erratic, _joined, _agreement, _kappa
