"""Give the distribution of the class or of a feature from the values that are known, or the next one to ask for."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from bnens.cli._given import add_given, given_values
from bnens.cli._options import add_model_file

if TYPE_CHECKING:
    import pandas as pd


def add_arguments(parser: ArgumentParser) -> None:
    add_model_file(parser)
    add_given(parser)
    parser.add_argument("--of", metavar="COL", help="the column to ask about (default: the class)")
    parser.add_argument("--next", action="store_true", help="rank the unknown features by what they tell of the class")


def run(arguments: Namespace) -> None:
    from bnens.cli._inputs import saved_model
    from bnens.cli._output import say, show_json, show_table
    from bnens.queries import next_question, query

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


def _as_json(answer: "pd.Series", questions: "pd.Series | None") -> dict[str, Any]:
    result: dict[str, Any] = {"variable": answer.index.name}
    if answer.name == "probability":
        result["distribution"] = answer.rename_axis("value").reset_index()
    else:
        result["summary"] = answer.to_dict()
    if questions is not None:
        result["next"] = questions.reset_index()
    return result
