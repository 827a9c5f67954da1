PYTHON ?= python3
BIN := .venv/bin
KERNEL := $(wildcard mindrecord/format/kernel/*.[ch])

.PHONY: demo test test-compat lint bench clean

demo: .venv/installed
	$(BIN)/mindrecord convert fixtures/shapes build/demo --overwrite
	$(BIN)/mindrecord inspect build/demo
	$(BIN)/python examples/read_epoch.py build/demo

test: .venv/installed
	$(BIN)/pytest

test-compat: .venv/installed .venv-mindspore/installed
	$(BIN)/pytest -m compat

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict mindrecord
	$(BIN)/lint-imports

bench: .venv/installed .venv-mindspore/installed
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .venv-* build *.egg-info mindrecord/format/kernel/*.so

.venv/installed: setup.cfg setup.py $(KERNEL)
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@

# MindSpore is the reference and never a dependency, so it has an environment of its own.
.venv-mindspore/installed:
	$(PYTHON) -m venv .venv-mindspore
	.venv-mindspore/bin/pip install --quiet mindspore==2.10.0 numpy==1.26.4
	touch $@
