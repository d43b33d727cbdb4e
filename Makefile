BIN := .venv/bin
UV := .uv/bin/uv --system-certs

.PHONY: demo test lock

demo: .venv/installed
	$(BIN)/actlib run table2 --quick

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv

# uv finds the Python that .python-version names, or else fetches it.
.venv/installed: requirements.txt pyproject.toml .python-version | .uv/bin/uv
	$(UV) venv --quiet --seed --allow-existing .venv
	$(UV) pip install --python $(BIN)/python --compile-bytecode --requirements requirements.txt --editable .
	touch $@

lock: | .uv/bin/uv
	$(UV) pip compile --quiet pyproject.toml --upgrade --all-extras --universal --python-version $$(cat .python-version) \
		--fork-strategy fewest --no-annotate --custom-compile-command "make lock" --output-file requirements.txt
