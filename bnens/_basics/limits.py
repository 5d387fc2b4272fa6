"""Sizes past which bnens refuses at once instead of exhausting memory or time."""

MAX_CLASSES = 10_000
# Rows times classes, with more than `MANY_CLASSES`, for a model whose fit holds or revisits every row's scores.
MAX_FITTED_SCORES, MANY_CLASSES = 50_000_000, 100
MAX_LEVELS = 1_000_000
# Entries in all the count tables of one model: 800 MB of counts.
MAX_CELLS = 100_000_000
MAX_TABLES = 1_000_000
MAX_A2DE_FEATURES = 100
# Joint states of the missing values that must be summed together in one row.
MAX_HIDDEN_STATES = 1_000_000
MAX_CARD_BYTES = 1_000_000
MAX_NESTING = 20
MAX_MANIFEST_BYTES = 200_000_000
MAX_MODEL_BYTES = 4_000_000_000
MAX_POSTERIOR_BYTES = 4_000_000_000
# Tables and regressions in all the networks of an ensemble: in its posterior, and in its PyMC model.
MAX_POSTERIOR_VARIABLES = 20_000
MAX_PYMC_VARIABLES = 2_000
MAX_PYMC_REGRESSIONS = 100
# Draws times rows times classes times tables, to simulate an ensemble's classes.
MAX_PREDICTIVE_SCORES = 100_000_000_000
# Simulated tables times rows times checks, over the networks of an ensemble.
MAX_CHECK_STEPS = 100_000_000_000
# Draws times classes, for the interval of one row.
MAX_INTERVAL_DRAWS = 20_000_000
# The entries in the tables of all members' triples, times the draws that weigh their signs.
MAX_DECISION_CELLS = 100_000_000
# Entries of one of the forest's networks, written out in full for export.
MAX_DENSE_CELLS = 10_000_000
# A model as SQL: its classes, the entries of its tables, the nodes of its expressions, and its text, which MariaDB
# takes up to 16 MB of.
MAX_SQL_CLASSES = 500
MAX_SQL_NUMBERS = 600_000
MAX_SQL_TERMS = 1_000_000
MAX_SQL_BYTES = 15_000_000
# A model as ONNX: the entries of its tables, as a file ends at 2 GB, and those of one sum over a row's missing values.
MAX_ONNX_NUMBERS = 100_000_000
MAX_ONNX_TERMS = 30_000_000
MAX_REASONS = 1_000
MAX_COLUMNS = 50_000
MAX_FIELD_LENGTH = 1_000_000
MAX_LINE_LENGTH = 16_000_000
# Cells of a table that is read whole, and not streamed.
MAX_FRAME_CELLS = 1_000_000_000
MAX_SIMULATED_CELLS = 100_000_000
MAX_SHEET_CELLS = 30_000_000
MAX_WORKBOOK_BYTES = 2_000_000_000
