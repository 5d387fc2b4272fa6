"""`bnens query`: one distribution, given the values that are known."""

from argparse import Namespace
from typing import Any

import pandas as pd

from bnens.cli._models import saved_model
from bnens.cli._output import say, show_json, show_table
from bnens.cli._tables import given_values
from bnens.queries import next_question, query


def run(arguments: Namespace) -> None:
    model = saved_model(arguments)
    given = given_values(arguments, model.schema_)
    answer = query(model, model.schema_.target if arguments.of is None else arguments.of, given)
    questions = next_question(model, given) if arguments.next else None
    if arguments.json:
        show_json(_as_json(answer, questions))
        return

    variable = answer.index.name
    title = f"{variable} given {', '.join(arguments.given) or 'nothing'}"
    if answer.name == "probability":
        show_table(title, [variable, "probability"], [(state, f"{share:.4f}") for state, share in answer.items()])
    else:
        show_table(title, ["figure", "value"], [(key, _figure(value)) for key, value in answer.items()])
    if questions is None:
        return
    if questions.empty:
        say("Every feature is given, so there is nothing left to ask.")
    else:
        rows = [(name, f"{bits:.4f}") for name, bits in questions.items()]
        show_table(f"What each answer is expected to tell of {model.schema_.target}", ["feature", "bits"], rows)


def _figure(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _as_json(answer: pd.Series, questions: pd.Series | None) -> dict[str, Any]:
    result: dict[str, Any] = {"variable": answer.index.name}
    if answer.name == "probability":
        result["distribution"] = answer.rename_axis("value").reset_index()
    else:
        result["summary"] = answer.to_dict()
    if questions is not None:
        result["next"] = questions.reset_index()
    return result
