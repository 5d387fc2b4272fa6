import os
import stat

import pytest

from bnens._basics.atomic import atomic_path


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_a_replacement_is_never_more_open_than_the_file(mode, tmp_path):
    (path := tmp_path / "out").write_text("earlier")
    path.chmod(mode)
    with atomic_path(path) as temporary:
        temporary.write_text("later")
        assert mode_of(temporary) & ~mode == 0
    assert (path.read_text(), mode_of(path)) == ("later", mode)


def test_a_new_file_follows_the_umask(tmp_path):
    with atomic_path(tmp_path / "out") as temporary:
        temporary.write_text("new")
    assert mode_of(tmp_path / "out") == 0o644
