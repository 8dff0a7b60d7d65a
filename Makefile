PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test test-lowest lint install speed

demo: .venv/photic-installed
	$(BIN)/photic demo $(ARGS)

install: .venv/photic-installed

test: .venv/dev-installed
	$(BIN)/pytest -q -n 3 --dist worksteal $(ARGS)

# Every dependency of the product at its lower bound.
test-lowest: .venv/uv-installed
	$(BIN)/uv venv --quiet --clear .venv-lowest
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --extra ni --extra fusion --extra dask \
		--output-file .venv-lowest/lowest.txt pyproject.toml
	$(BIN)/uv pip install --python .venv-lowest --constraint .venv-lowest/lowest.txt --editable ".[dev]"
	NUMBA_CACHE_DIR="$(CURDIR)"/.venv-lowest/kernels $(subst .venv,.venv-lowest,$(BIN))/pytest -q -n 3 --dist worksteal $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

speed: .venv/uv-installed
	$(INSTALL) ".[bench]"
	$(BIN)/python benchmarks/speed.py $(ARGS)

.venv/uv-installed:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	echo done > $@

# Without bytecode, every command would start a second or two late.
INSTALL = $(BIN)/uv pip install --python .venv --compile-bytecode --constraint constraints.txt --editable

.venv/photic-installed: pyproject.toml constraints.txt .venv/uv-installed
	$(INSTALL) .
	echo done > $@

.venv/dev-installed: pyproject.toml constraints.txt .venv/uv-installed
	$(INSTALL) ".[dev]"
	echo done > $@
