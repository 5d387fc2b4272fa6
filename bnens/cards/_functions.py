"""What stands in a saved model for the user's function. A file holds no code."""

from dataclasses import dataclass
from typing import Any, NoReturn

from bnens.exceptions import ParameterError


@dataclass(frozen=True)
class AbsentFunction:
    name: str

    def __call__(self, *arguments: Any) -> NoReturn:
        raise ParameterError(
            f"This model was saved with the structures that the function {self.name} chose, but not with the "
            "function. To fit it again, give the function with set_params."
        )
