import pytest

from tests.setups.project import Project


@pytest.fixture(params=["mount", "copy"])
def project(tmp_path, request):
    return Project(tmp_path, request.param)
