import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from sklearn.base import clone

import bnens
from bnens._estimators.training import seeded
from bnens.exceptions import DataError
from bnens.scale import fit_dask, fit_files, predict_dask
from tests.helpers import sorted_table, write_parts

FRAME = sorted_table()
X, Y = FRAME.drop(columns="y"), FRAME["y"]


@pytest.fixture(scope="module")
def client():
    where = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **where) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def folder(tmp_path):
    return write_parts(FRAME, tmp_path / "parts", "parquet")


def assert_as_in_memory(model):
    whole = clone(model).fit(X, Y)
    assert model.schema_ == whole.schema_
    np.testing.assert_allclose(model.predict_proba(X), whole.predict_proba(X), rtol=1e-12)


@pytest.mark.parametrize(
    "card", ["nb", "tan", "kdb", "aode", "irsade", "stacked_ade", "forest", "bayesian_tan", "boosted_forest"]
)
def test_workers_count_the_same(card, client, folder):
    model = seeded(bnens.from_card(card), 0)
    assert_as_in_memory(fit_files(clone(model), folder, target="y", client=client))
    assert_as_in_memory(fit_dask(model, dd.from_pandas(FRAME, npartitions=5), target="y"))


def test_empty_partitions_and_prediction(client):
    lazy = dd.from_pandas(FRAME, npartitions=6)
    lazy, rows = lazy[lazy["y"] != Y.iloc[0]], FRAME[Y.iloc[0] != Y]
    model = fit_dask(bnens.TANClassifier(), lazy, target="y")
    result = predict_dask(model, lazy).compute()
    pd.testing.assert_index_equal(result.index, rows.index)
    assert result["prediction"].tolist() == model.predict(rows).tolist()
    whole = bnens.TANClassifier().fit(rows.drop(columns="y"), rows["y"])
    np.testing.assert_allclose(result.filter(like="p_"), whole.predict_proba(rows))


def test_a_workers_error_reaches_the_user(client, tmp_path):
    (tmp_path / "t.csv").write_text("a,y\n" + "".join(f"{i}.5,{i % 2}\n" for i in range(50)) + "oops,1\n")
    with pytest.raises(DataError, match="'oops' in line 52"):
        fit_files(bnens.from_card("nb"), tmp_path / "t.csv", target="y", client=client)


def test_the_command_line_takes_a_scheduler(client, run, folder):
    address = client.scheduler.address
    run("fit", folder, "--model", "tan", "-o", "m", "--scheduler", address)
    assert_as_in_memory(bnens.load("m"))
    assert run("predict", "m", folder, "--scheduler", address).out == run("predict", "m", folder).out
    with_reasons = ["predict", "m", folder, "--reasons", 2]
    assert run(*with_reasons, "--scheduler", address).out == run(*with_reasons).out


def test_a_worker_that_stops_midway_changes_nothing(client, folder, tmp_path):
    class StopOnce(WorkerPlugin):
        """Ends one worker's process just as it has counted a part, which is lost with it."""

        def setup(self, worker):
            self.worker = worker

        def transition(self, key, start, finish, **details):
            if (start, finish) == ("executing", "memory") and isinstance(self.worker.data[key], bnens.Counts):
                try:
                    (tmp_path / "stopped").touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    before = set(client.run(os.getpid).values())
    client.register_plugin(StopOnce(), name="stop")
    try:
        assert_as_in_memory(fit_files(bnens.TANClassifier(), folder, target="y", client=client))
    finally:
        client.wait_for_workers(2)
        client.unregister_worker_plugin("stop")
    assert len(before - set(client.run(os.getpid).values())) == 1
