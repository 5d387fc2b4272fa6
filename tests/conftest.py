import gc
import os

import pytest

# There is a worker for each core, so BLAS threads would only wait for each other. Workers inherit this.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# What `make test-slow` runs and `make test` leaves out, by kind. A pattern is the start of a test's name, or of its id
# below tests/. A single test can also take the mark itself.
SLOW = {
    "a scorecard from memory, a file and the command line": ["test_from_a_file_and_at_the_command_line_it_is_the_same"],
    "the manual's code": [
        "test_the_code_runs",
        "test_the_examples_run",
        "test_examples_run",
        "bayes/test_tutorial",
        "bayes/test_workflow",
    ],
    "one row for every card and every odd value": ["test_one_row_of_any_card", "test_every_value_in_every_column"],
    "Shapley values against every coalition": [
        "test_shapley_values_of_",
        "test_twins_in_the_default_model",
        "test_the_kernels_of_tables_are_exact",
        "test_text_and_dates_among_many",
    ],
    "a posterior for every card": ["test_any_network_of_the_catalogue_has_a_posterior"],
    "importance sampling of many draws": [
        "test_draws_gain_nothing",
        "test_arviz_gives_the_score",
        "test_the_command_scores_and_checks",
        "test_the_shared_draws_of_an_ensemble",
        "test_only_labeled_rows_are_scored",
        "test_blanks_leave_a_true_model",
    ],
    "the posterior of words": [
        "test_draws_have_the_dirichlet",
        "test_the_pymc_model_has_the_conjugate",
        "test_check_flags_only_words",
    ],
    "ONNX on public tables, and of draws": [
        "test_onnx_of_every_card_on_public_tables",
        "test_stored_draws_are_averaged",
    ],
    "NUTS": ["bayes/test_pymc"],
    "the studies": ["studies/"],
    "Dask clusters": ["scale/test_cluster", "scale/test_text_ranges"],
    "whole reports": [
        "report/test_report",
        "report/test_acting",
        "report/test_honest_verdicts",
        "report/test_new_rows",
        "report/test_text_and_dates",
    ],
    "the layout of pictures": ["test_no_label_overlaps"],
    "other libraries' checks and files": [
        "test_estimator_checks",
        "interop/test_reading",
        "interop/test_other_programs",
    ],
    "fresh processes": ["io/sources/test_limits", "cli/test_signals", "test_a_first_run"],
    "simulations of coverage and of false findings": [
        "test_a_small_table_does_not_make_it_too_sure",
        "test_coverage_on_data_from_the_prior",
        "test_coverage_where_the_model_is_the_truth",
        "test_intervals_of_an_ade_cover",
        "test_without_the_rows_it_is_no_surer",
        "test_the_conditional_predictive_follows",
        "test_cuts_find_no_signal_in_noise",
        "test_chosen_features_find_no_signal_in_noise",
        "test_few_signs_of_independent_columns",
        "test_sets_cover_around",
        "test_calibration_intervals_cover",
    ],
    "very wide or long tables": [
        "test_a_thousand_features_and_thousands_of_levels",
        "test_width_never_underflows",
        "test_a_sparse_matrix_is_never_dense_at_once",
        "test_the_forest_keeps_a_rare_class_in_a_million_rows",
    ],
    "many fits on large tables": [
        "test_the_next_question_needs_fewer",
        "test_junk_columns_cost_little",
        "test_rows_past_the_bound",
        "test_from_files_the_rows_past",
        "test_pruning_beats_random",
        "test_stacked_ade_error",
        "test_shortcuts_change_nothing",
        "test_many_classes_do_not_diverge",
        "test_averaged_searches_beat_one",
        "test_a_category_of_any_size_interacts",
    ],
}


@pytest.hookimpl(tryfirst=True)  # before -m chooses by the marks
def pytest_collection_modifyitems(items):
    starts = tuple(start for kind in SLOW.values() for start in kind)
    for item in items:
        if item.name.startswith(starts) or item.nodeid.removeprefix("tests/").startswith(starts):
            item.add_marker(pytest.mark.slow)
    # The manual's file is long. At the end of the run it would keep one worker busy alone.
    items.sort(key=lambda item: item.path.name != "test_manual.py")


def pytest_collection_finish():
    """Spare the garbage collector from going through every imported library again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has everything that the tests need, so a skip there is a failure."""
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command line in a scratch folder, and return its standard output and standard error."""
    from bnens.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert code == status, captured.err
        return captured

    return run


@pytest.fixture
def small_chunks(monkeypatch):
    """Make a few thousand rows stream as millions do."""
    monkeypatch.setattr("bnens.io._sources.source._CHUNK_ROWS", 256)
    monkeypatch.setattr("bnens.scale._survey._SAMPLE_CELLS", 0)
    monkeypatch.setattr("bnens.scale._survey._LEAST_ROWS", 600)
