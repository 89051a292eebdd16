PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint docs

demo: .venv/.demo
	$(BIN)/everyprobe demo
	$(BIN)/everyprobe demo sources

test: .venv/.test
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m 'not slow'

test-slow: .venv/.test
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m slow

docs: .venv/.test
	$(BIN)/python tests/option_tables.py

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[learn]'
	touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
