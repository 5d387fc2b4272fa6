"""A model as an ONNX graph: its inputs, a loop that scores them in blocks of rows, and the answers.

`nodes.py` has the recursion over the model's tree, and `tensors.py` the expressions in which everything is written.
"""

import json
from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.labels import Label
from bnens._core.data.schema import check_raw_units
from bnens._core.decisions import DecisionRule
from bnens._estimators.access import Model, decision_rule, fitted_model
from bnens.exceptions import ParameterError, StructureError
from bnens.interop._onnx.combining import most_probable
from bnens.interop._onnx.inputs import Block, Inputs, table_sources
from bnens.interop._onnx.nodes import Member, scores
from bnens.interop._onnx.tensors import (
    BOOL,
    DOUBLE,
    INT64,
    STRING,
    WORKING_CELLS,
    Tensor,
    arange,
    as_tensor,
    loop,
    maximum,
    minimum,
    take,
    where,
)


def as_onnx(model: Model) -> bytes:
    """The content of the file."""
    if find_spec("onnx") is None:
        raise ParameterError("Writing ONNX needs the package onnx. Install it with: pip install onnx")
    from bnens.interop._onnx.serializing import serialize

    root, rule = fitted_model(model), decision_rule(model)
    check_raw_units(root.schema, "be exported")
    if rule is not None and rule.coverage is not None:
        raise StructureError(
            "ONNX cannot hold the prediction sets of `coverage`, whose ties are settled by a hash of the row. "
            "Export a model without `coverage`, which has the same labels and probabilities."
        )
    classes, inputs = root.schema.classes, Inputs(root)
    kind, labels = _labels(classes, can_abstain=rule is not None and rule.abstain is not None)
    probabilities = _probabilities(inputs, Member(root, table_sources(root.schema)))
    rows = arange(inputs.table.length())
    outputs = {
        "label": (take(labels, take(_answers(probabilities, rule), rows)), kind, ["rows"]),
        "probabilities": (take(probabilities, rows), DOUBLE, ["rows", len(classes)]),
    }
    columns = {tensor.attributes["name"]: column for column, tensor in inputs.tensors.items()}
    dates = [name for name, column in columns.items() if column in inputs.dates]
    metadata = {"classes": json.dumps(classes), "columns": json.dumps(columns), "dates": json.dumps(dates)}
    return serialize(list(inputs.tensors.values()), outputs, metadata)


def _probabilities(inputs: Inputs, root: Member) -> Tensor:
    """(n_rows or a few more, n_classes). The rows are scored in blocks of one size, which take little memory."""
    most_rows, n_rows = as_tensor(0), inputs.table.length()
    n_blocks = maximum((n_rows + most_rows - 1) / most_rows, 1)
    block_rows = maximum((n_rows + n_blocks - 1) / n_blocks, 1)
    # A row of zeros fills the last block, and the only one of an empty batch.
    table = Tensor("Pad", inputs.table, [0, 0, 1, 0])

    def score_block(position: Tensor) -> list[Tensor]:
        block = Block(inputs, take(table, minimum(arange(block_rows) + position * block_rows, n_rows)))
        probabilities = scores(block, [root]).probabilities
        # Only now is it known how much a row takes.
        most_rows.attributes["array"] = np.array(max(1, 4 * WORKING_CELLS // block.width), dtype=np.int64)
        return [probabilities]

    return loop(n_blocks, [], score_block)[0].reshape(-1, root.n_classes)


def _answers(probabilities: Tensor, rule: DecisionRule | None) -> Tensor:
    """The position of each row's class, or one past the last where the rule abstains."""
    if rule is None:
        return most_probable(probabilities)
    answers = most_probable(probabilities @ rule.merits)
    if rule.threshold is not None and rule.positive is not None:
        answers = where(take(probabilities, rule.positive, axis=1) >= rule.least_probability, rule.positive, answers)
    if rule.abstain is not None:
        answers = where((probabilities @ rule.costs).min(1) > rule.most_cost, len(rule.classes), answers)
    return answers


def _labels(classes: Sequence[Label], *, can_abstain: bool) -> tuple[int, np.ndarray]:
    """The type of the output `label`, and its values. Only text has a value to spare for "no answer"."""
    kinds = {type(label) for label in classes}
    for own, kind in ((bool, BOOL), (int, INT64), (float, DOUBLE)):
        if kinds == {own} and not can_abstain and np.array(classes).dtype.kind in "bif":
            return kind, np.array(classes)
    texts = [*map(str, classes), *([""] if can_abstain else [])]
    if len(set(texts)) < len(texts):
        raise StructureError(
            f"As ONNX labels, two of {listing(classes)}{' and no answer' if can_abstain else ''} would have the same "
            "text. Rename a class, and fit again."
        )
    return STRING, np.array(texts, dtype=object)
