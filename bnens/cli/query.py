"""`bnens query`: answers about some variables, given what is known of the others."""

from argparse import Namespace
from typing import Any

import pandas as pd

from bnens._basics.arguments import check_integer
from bnens._basics.labels import shown_order
from bnens.cli._models import saved_model
from bnens.cli._output import say, show_json, show_table
from bnens.cli._tables import evidence_of
from bnens.exceptions import ParameterError
from bnens.queries import most_probable, next_question, query, sensitivity
from bnens.queries._evidence import queried_schema


def run(arguments: Namespace) -> None:
    model = saved_model(arguments)
    schema = queried_schema(model)
    evidence, asked = evidence_of(arguments, schema), arguments.of or [schema.target]
    # The explanation alone needs no variable to ask about, so the class may then be given.
    wants_answer = arguments.of or arguments.sensitivity is not None or not arguments.most_probable
    answers: dict[str, Any] = {"answer": query(model, asked, **evidence)} if wants_answer else {}
    if arguments.most_probable:
        answers["most_probable"] = most_probable(model, **evidence)
    if arguments.sensitivity is not None:
        if len(asked) > 1:
            raise ParameterError("--sensitivity is that of one column's answer. Give --of once.")
        n_entries = check_integer("--sensitivity", arguments.sensitivity, 1)
        answers["sensitivity"] = sensitivity(model, asked[0], **evidence).head(n_entries)
    if arguments.next:
        answers["next"] = next_question(model, **evidence)
    if arguments.json:
        show_json(_as_json(answers))
    else:
        known = [*arguments.given, *(f"perhaps {item}" for item in (*arguments.one_of, *arguments.likelihood))]
        if "answer" in answers and schema.target in answers["answer"].index.names:
            labels = answers["answer"].index.get_level_values(schema.target)
            answers["answer"] = answers["answer"].iloc[shown_order(labels, schema.class_order)]
        _show(answers, ", ".join(known) or "nothing", schema.target)


def _show(answers: dict[str, Any], known: str, target: str) -> None:
    if (answer := answers.get("answer")) is not None:
        names = list(answer.index.names)
        title = f"{', '.join(names)} given {known}"
        if answer.name == "probability":
            states = answer.index if len(names) > 1 else zip(answer.index)
            rows = [(*own, f"{share:.4f}") for own, share in zip(states, answer, strict=True)]
            show_table(title, [*names, "probability"], rows)
        else:
            show_table(title, ["figure", "value"], [(key, _figure(value)) for key, value in answer.items()])
    if (best := answers.get("most_probable")) is not None:
        rows = [(name, _figure(value)) for name, value in best.items()]
        show_table(f"The most probable values together, given {known}", ["column", "value"], rows)
    if (slopes := answers.get("sensitivity")) is not None:
        rows = [(*entry, *(f"{figure:.4f}" for figure in figures)) for entry, *figures in slopes.itertuples()]
        show_table("The answer's slope in each entry of the tables", [*slopes.index.names, *slopes.columns], rows)
    if (questions := answers.get("next")) is None:
        return
    if questions.empty:
        say("Every feature is given, so there is nothing left to ask.")
    else:
        rows = [(name, f"{bits:.4f}") for name, bits in questions.items()]
        show_table(f"What each answer is expected to tell of {target}", ["feature", "bits"], rows)


def _figure(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _as_json(answers: dict[str, Any]) -> dict[str, Any]:
    """For several variables, "variable" is a list, and so is each "value" of the distribution."""
    result: dict[str, Any] = {}
    if (answer := answers.get("answer")) is not None:
        result["variable"] = list(answer.index.names) if answer.index.nlevels > 1 else answer.index.name
        if answer.name == "probability":
            result["distribution"] = pd.DataFrame({"value": answer.index.to_flat_index(), "probability": answer.array})
        else:
            result["summary"] = answer.to_dict()
    if "most_probable" in answers:
        result["most_probable"] = answers["most_probable"].to_dict()
    return result | {key: answers[key].reset_index() for key in ("sensitivity", "next") if key in answers}
