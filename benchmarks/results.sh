#!/usr/bin/env bash
# Measures every figure of docs/results.md, and writes each benchmark's tables to OUT/NAME.md.
#
# Usage: benchmarks/results.sh FOLDER OUT [NAME ...]
#
# FOLDER has the public tables, in tables/ and data/. It needs the extras `test` and `benchmarks`, and for the peers of
# `graphs` and `speed`, Weka and an Rscript with bnlearn.
set -euo pipefail
tables=$(realpath "$1/tables") classic=$(realpath "$1/data") out=$(realpath "$2")
shift 2
cd "$(dirname "$0")"
mkdir -p "$out"
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

# Only long tables reach some kernels. This fills Numba's cache with them, so that no later time is that of compiling.
compile() {
  python accuracy/run.py working "$tables" boosted_forest --tables bank satellite
  python accuracy/run.py large "$tables" boosted_forest --tables flights_2013
}
working() {
  python accuracy/run.py working "$tables" boosted_forest forest greedy_ade diverse_networks hill_climbing scorecard \
    scorecard:n_pairs=20 tan nb irsade catboost lightgbm random_forest logistic_regression
}
second() { python accuracy/run.py second "$tables/second"; }
aside() { python accuracy/run.py aside "$classic" boosted_forest forest greedy_ade diverse_networks tan catboost; }
large() { python accuracy/run.py large "$tables"; }
text() { python text.py "$tables/text"; }
counts() { python counts.py; }
messages() { python jobs/messages.py "$tables/text/reviews.parquet" nb boosted_forest; }
graphs() { python graphs.py --others; }
large_graph() { python graphs.py --large; }
selection() { python dynamic_selection.py "$classic"; }
intervals() { python intervals.py && python intervals.py --cost; }
narrow_intervals() {
  python intervals.py --fixed --rows 3000 --cards forest tan && python intervals.py --without-rows --rows 300 3000 --cards tan
}
sets() { python sets.py "$tables" boosted_forest mapie; }
one_row() { python jobs/one_row.py "$tables"/{bank,income,titanic,satellite}.parquet; }
shapley() { python jobs/shapley.py "$tables"/{bank,income,satellite}.parquet --cards boosted_forest; }
onnx() { python jobs/onnx_export.py "$tables/bank.parquet"; }
speed() { python speed/run.py main strings "10% missing"; }
scale() { MALLOC_TRIM_THRESHOLD_=67108864 MALLOC_MMAP_THRESHOLD_=33554432 python scale.py 20000000 tan; }
first_run() { python jobs/first_run.py sample:breast_cancer --model boosted_forest; }

all="compile working second aside large text counts messages graphs large_graph selection intervals narrow_intervals
  sets one_row shapley onnx speed scale first_run"
for name in ${@:-$all}; do
  echo "$name"
  "$name" >"$out/$name.md"
done
