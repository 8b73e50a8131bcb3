PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

# The tests start many processes, and each would compile every module anew.
unexport PYTHONDONTWRITEBYTECODE
EXAMPLES := examples/rlapps-trading examples/rlapps-dialogue

.PHONY: demo install test test-services quick lint

demo: .venv/.core
	$(BIN)/rlapps train therapy/sepsis

install: .venv/.all

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not services"

test-services: install
	$(BIN)/pytest -q -n 2 -m services

quick: install
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow and not services"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing rlapps into .venv (a few minutes the first time)"
	$(PIP) --editable .
	@touch $@

.venv/.all: pyproject.toml constraints.txt $(EXAMPLES:=/pyproject.toml) | $(BIN)/pip
	@echo "Installing rlapps with all extras into .venv (a few minutes the first time)"
	$(PIP) --editable ".[onnx,tensorboard,postgres,robotics,games,grid,minari,cluster,teams,objectives,traffic,referees,peers,simulators,dev]" \
		$(EXAMPLES:%=--editable %)
	@touch $@ .venv/.core
