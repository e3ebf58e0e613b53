"""One script for each stage of dvc.yaml, run as `python -m stages.NAME`."""

import os
import sys
from pathlib import Path

# A queued experiment runs in a copy of the project, and must use that copy's code.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "src"))
# No stage multiplies matrices, and starting the threads for it slows NumPy's import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
