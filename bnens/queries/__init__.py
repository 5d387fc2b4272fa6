"""Questions to a fitted network about any of its variables, on raw values.

Start with `query`, which gives the distribution of any variables, given whatever is known::

    bnens.queries.query(model, "fever", given={"cough": "dry"})

- `most_probable` gives the most probable state of all the unknown variables together.
- `sensitivity` says how far each entry of the tables moves an answer.
- `next_question` ranks the unknown features of one case by how much they would tell of its class.
- `impute` fills the empty cells of a table.
- `log_density` says how probable each row is, which finds outliers.
- `simulate` draws synthetic rows.

But for a query of the class, they need a model with one joint distribution: a single network such as naive Bayes, TAN
or KDB, or AODE, A2DE or Bayesian TAN. Given values are observations, not interventions.
"""

from bnens.queries._imputation import impute
from bnens.queries._most_probable import most_probable
from bnens.queries._query import log_density, next_question, query
from bnens.queries._sensitivity import sensitivity
from bnens.queries._simulation import simulate

__all__ = ["impute", "log_density", "most_probable", "next_question", "query", "sensitivity", "simulate"]
