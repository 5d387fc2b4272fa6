import distributed
import pytest

from bnens.exceptions import ParameterError
from bnens.scale._cluster import connect


def test_the_advice_to_start_a_cluster_keeps_it_to_this_machine(monkeypatch):
    def refuse(*arguments, **keywords):
        raise OSError("timed out")

    monkeypatch.setattr(distributed, "Client", refuse)
    advice = r"dask scheduler --host 127\.0\.0\.1 --dashboard-address 127\.0\.0\.1:"
    with pytest.raises(ParameterError, match=advice), connect("127.0.0.1:8786"):
        pass
