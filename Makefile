PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: data test lint

data: .venv/base.installed
	.venv/bin/dvc repro

test: .venv/dev.installed
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/dev.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

.venv/%.installed: requirements/%.txt requirements/base.txt pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --requirement $<
	touch $@
