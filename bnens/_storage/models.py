"""A classifier to and from a manifest: its constructor call, and the fitted state that it writes itself."""

from bnens._core.data.schema import Schema
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.state import State, require
from bnens._estimators.access import fitted_state, restore, row_sketch, saved_arguments, set_row_sketch
from bnens._estimators.base import TableClassifier
from bnens._estimators.row_sketch import RowSketch
from bnens._storage import combiners, ensembles, statistics
from bnens._storage.archive import Arrays
from bnens.cards._specs import build, describe
from bnens.combiners import Combiner


class ModelFile(Arrays):
    """The arrays of a saved model, and the parts from which an estimator builds its state."""

    def write_model(self, model: TableClassifier) -> State:
        spec = describe(model) | describe(saved_arguments(model))
        state = {"model": spec, "fitted": fitted_state(model, self)}
        if (sketch := row_sketch(model)) is not None:
            state["training_rows"] = sketch.to_state()
        return state

    def read_model(self, state: State) -> TableClassifier:
        model = build(state["model"])
        require(isinstance(model, TableClassifier), "it describes no model")
        if "training_rows" in state:
            set_row_sketch(model, RowSketch.from_state(state["training_rows"]))
        return restore(model, state["fitted"], self)

    def write_ensemble(self, ensemble: FittedModel) -> State:
        return ensembles.write_ensemble(ensemble, self)

    def read_ensemble(self, state: State) -> FittedModel:
        return ensembles.read_ensemble(state, self)

    def write_schema(self, schema: Schema) -> State:
        return statistics.write_schema(schema)

    def read_schema(self, state: State) -> Schema:
        return statistics.read_schema(state)

    def write_combiner(self, combiner: Combiner) -> State:
        return combiners.write_combiner(combiner, self)

    def read_combiner(self, state: State, n_members: int, n_classes: int) -> Combiner:
        return combiners.read_combiner(state, n_members, n_classes, self)
