"""Look at an export, with no torch: the Python forms of show, trace, report and verify.

docs/commands.md describes them.
"""

from tokenmill.inspect.page import report
from tokenmill.inspect.reading import sample, step_windows, windows
from tokenmill.inspect.verify import verify
from tokenmill.inspect.window import Passage, Token, Window

__all__ = ["Passage", "Token", "Window", "report", "sample", "step_windows", "verify", "windows"]
