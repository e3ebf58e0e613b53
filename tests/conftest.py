import functools
import os

import pytest
from hypothesis import HealthCheck, settings
from project import ENV, Project

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session", autouse=True)
def loader_cache(tmp_path_factory):
    """Keep the tests out of the user's own cache."""
    os.environ["TOKENMILL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def git_identity(monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        for key, value in (("NAME", "A Tester"), ("EMAIL", "tester@example.org")):
            monkeypatch.setenv(f"GIT_{role}_{key}", value)
            monkeypatch.setitem(ENV, f"GIT_{role}_{key}", value)


@functools.cache
def why_no_hub():
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url("openai-community/gpt2", "config.json"), timeout=20)
    except Exception as error:
        return f"the Hugging Face Hub cannot be reached: {type(error).__name__}"


@pytest.fixture(scope="session")
def hub():
    """For tests that need a model from the Hub."""
    if reason := why_no_hub():
        pytest.skip(reason)
