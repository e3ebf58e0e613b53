import pytest

from tokenmill.cli import main


@pytest.fixture(autouse=True)
def git_identity(monkeypatch):
    import project

    for role in ("AUTHOR", "COMMITTER"):
        for key, value in (("NAME", "A Tester"), ("EMAIL", "tester@example.org")):
            monkeypatch.setenv(f"GIT_{role}_{key}", value)
            monkeypatch.setitem(project.ENV, f"GIT_{role}_{key}", value)


@pytest.fixture
def cli(capsys):
    """Run the command in this process, and return what it printed."""

    def run(*words):
        capsys.readouterr()
        main([str(word) for word in words])
        return capsys.readouterr().out

    return run
