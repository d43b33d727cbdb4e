PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lock

demo: .venv/installed
	$(BIN)/actlib run table2 --quick

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --system-certs --python $(BIN)/python --compile-bytecode --requirements requirements.txt --editable .
	touch $@

lock: .venv/installed
	$(BIN)/uv pip compile --system-certs --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--fork-strategy fewest --no-annotate --custom-compile-command "make lock" --output-file requirements.txt
