PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

PYTHON_floors ?= python3.11
PYTHON_newest ?= python3.14
VENVS ?= build
PYTEST = -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: data test lint test-versions test-floors test-newest

data: .venv/base.installed
	.venv/bin/dvc repro

test: .venv/dev.installed
	.venv/bin/python $(PYTEST)

lint: .venv/dev.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

# The tests again, at both ends of the ranges in pyproject.toml: the oldest Python with each library
# at its floor, and the newest Python with the newest libraries.
test-versions: test-floors test-newest

test-floors: PINS = sed -n '/^dependencies/,$$s/.*"\([a-z0-9.-]*\).*>=\([0-9.]*\).*/\1==\2/p' pyproject.toml
# These need newer libraries than the floors allow: TRL, transformers 5, msgspec for the schema, and
# torch for the losses that a guide prints.
test-floors: LEFT_OUT = --ignore tests/kinds --ignore tests/ingest/test_chat_keys.py \
	--ignore tests/tokenize/test_chats.py --ignore tests/tokenize/test_languages.py \
	-k 'not generated_files and not (into_the_trainer and pack) and not loss_spike'
test-floors: NOT_INSTALLED = ^trl
test-newest: PINS = true
test-newest: NOT_INSTALLED = ^$$
test-floors test-newest: test-%:
	test -d $(VENVS)/$* || $(PYTHON_$*) -m venv $(VENVS)/$*
	{ $(PINS); sed -n 's/==.*//p' requirements/dev.txt; } | grep -v '$(NOT_INSTALLED)' > $(VENVS)/$*.txt
	$(VENVS)/$*/bin/python -m pip install --quiet uv
	$(VENVS)/$*/bin/python -m uv pip install --quiet --editable . --requirement $(VENVS)/$*.txt
	$(VENVS)/$*/bin/python $(PYTEST) $(LEFT_OUT)

.venv/%.installed: requirements/%.txt requirements/base.txt pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --requirement $<
	touch $@
