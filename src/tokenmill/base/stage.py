"""Run a stage's script: checked params in; a summary line, or one clear message, out."""

import sys
from collections.abc import Callable

from tokenmill.base.errors import InputError
from tokenmill.base.params import load_params


def run_stage(main: Callable[..., str]) -> None:
    """Call `main` with the params and the command line's words, and print what it returns."""
    try:
        print(main(load_params(), *sys.argv[1:]))
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted; `dvc repro` goes on from here")
