import pytest

from tests.support.worlds import require_mounts


@pytest.fixture(autouse=True)
def home(isolated, tmp_path_factory, monkeypatch):
    """A home folder and a temporary folder of the test's own."""
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
    monkeypatch.setenv("HOME", str(folder := tmp_path_factory.mktemp("home")))
    return folder


@pytest.fixture(params=["mount", "copy"])
def isolation(request):
    if request.param == "mount":
        require_mounts()
    return request.param
