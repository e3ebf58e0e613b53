"""Feed an export to torch. docs/loader.md and docs/training.md describe it.

The way from the files to a batch:

    export → split → rows → cache | stream ┐
                                           ├→ views → dataset → loader → lightning
    shuffle → order → plan → state         ┘

Only the last three import torch, and only when a dataset or a loader is asked for.
"""

from tokenmill.format import IGNORE
from tokenmill.loader.corpus import Corpus
from tokenmill.loader.errors import ExportError, LoaderError, OptionError, ResumeError

__all__ = ["IGNORE", "Corpus", "ExportError", "LoaderError", "OptionError", "ResumeError"]
