import platform

import pytest

from bnens.scale import _allocator
from bnens.scale._allocator import reusing_memory

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The setting is glibc's.")


@pytest.fixture
def settings(monkeypatch):
    made = []
    monkeypatch.setattr(_allocator, "_set_thresholds", lambda thresholds: made.append(thresholds.trim))
    return made


def test_dasks_setting_returns_after_the_last_task_even_if_it_fails(monkeypatch, settings):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    with pytest.raises(ZeroDivisionError), reusing_memory(), reusing_memory():
        raise ZeroDivisionError
    assert settings == [2**26, 2**26, 65536]


def test_a_setting_of_the_users_own_is_left_alone(monkeypatch, settings):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "0")
    with reusing_memory():
        assert not settings
