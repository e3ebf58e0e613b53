"""Feed an export to torch. docs/loader.md and docs/training.md describe it.

The way from the files to a batch:

    what a window holds:  export, pages → split → rows → cache or stream → gather, views → dataset
    which window is next: shuffle → order → plan → state → schedule

`loader` joins the two, and `corpus` is the way in. torch is imported only when a dataset or a
loader is asked for.
"""

from tokenmill.format import IGNORE
from tokenmill.loader.corpus import Corpus
from tokenmill.loader.errors import ExportError, LoaderError, OptionError, ResumeError

__all__ = ["IGNORE", "Corpus", "ExportError", "LoaderError", "OptionError", "ResumeError"]
