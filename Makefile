BIN := .venv/bin
# A copy of uv that this file installs stays in the checkout.
export PATH := $(PATH):$(CURDIR)/.cache/uv/bin
WITH_MODEL := $(BIN)/python scripts/local_model.py --

.PHONY: demo test lint fuzz chaos bench eval docs

demo: .venv/installed
	@$(BIN)/codeact image build >/dev/null
	@$(WITH_MODEL) $(BIN)/codeact run "Which region has the highest total amount, and how much is it?" \
		--file examples/sales.csv

test: lint
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

fuzz: .venv/installed
	HYPOTHESIS_PROFILE=long $(BIN)/pytest tests/properties -n 2 --timeout 0 $(ARGS)

chaos: .venv/installed
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/installed
	$(BIN)/python -m benchmarks.speed $(ARGS)

eval: .venv/installed
	$(WITH_MODEL) $(BIN)/python -m benchmarks.evals $(ARGS)

docs: .venv/installed
	$(BIN)/python -m scripts.api_docs
	$(BIN)/python -m scripts.command_docs
	$(BIN)/python -m scripts.mode_diagrams

.venv/installed: pyproject.toml requirements-dev.txt
	@sh scripts/get_uv.sh
	@test -x $(BIN)/python || uv venv --quiet --python '>=3.11' .venv
	uv pip install --quiet --python $(BIN)/python --requirement requirements-dev.txt --editable .
	@touch $@
