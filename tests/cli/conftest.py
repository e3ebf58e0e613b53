import pytest

from tokenmill.cli import main


@pytest.fixture
def cli(capsys):
    """Run the command in this process, and return what it printed."""

    def run(*words):
        capsys.readouterr()
        main([str(word) for word in words])
        return capsys.readouterr().out

    return run
