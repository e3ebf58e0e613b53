import pytest
import torch
from project import Project

from tokenmill import cli


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, torch's threads mostly wait for each other
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The project that each guide starts in."""
    cli.main(["init", "demo"])
    monkeypatch.chdir("demo")
    return Project(tmp_path / "demo")
