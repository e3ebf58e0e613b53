"""Look at an export, with no torch: the Python forms of show, trace, report, diff and verify.

docs/commands.md describes them.
"""

from tokenmill.inspect.changes import diff
from tokenmill.inspect.changes.result import Diff
from tokenmill.inspect.page import report
from tokenmill.inspect.reading import sample, step_windows, windows
from tokenmill.inspect.verify import verify
from tokenmill.inspect.window import Passage, Token, Window

__all__ = [
    "Diff", "Passage", "Token", "Window",
    "diff", "report", "sample", "step_windows", "verify", "windows",
]  # fmt: skip
