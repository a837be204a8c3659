import pytest

from tests.setups.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
