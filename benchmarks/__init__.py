"""One script for each benchmark, run as `python -m benchmarks.NAME`. README.md has the method."""
