"""What differs between PyMC 5 with ArviZ 0 and PyMC 6 with ArviZ 1."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any


def inference_data(groups: Mapping[str, Any]) -> Any:
    """Datasets as the container that the installed ArviZ reads."""
    if version("arviz").startswith("0."):
        import arviz

        return arviz.InferenceData(**groups)
    import xarray

    return xarray.DataTree.from_dict(groups)


def dataset(data: Any, group: str) -> Any:
    """A group of either container as a plain Dataset."""
    found = data[group]
    return found.to_dataset() if hasattr(found, "to_dataset") else found
