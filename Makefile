PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest

.PHONY: demo test lint test-live bench soak clean

demo: .venv/product
	@$(BIN)/arcscan demo

test: .venv/test
	$(PYTEST) -q -n 2

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The next three start real systems: they need root on Debian 12.
test-live: .venv/test lab
	$(PYTEST) -q -n 3 --dist loadfile --durations 10 tests/live

bench: .venv/test lab
	$(BIN)/python -m benchmarks $(ONLY)

soak: .venv/test lab
	SOAK_ENDINGS=50000 $(PYTEST) -q -s tests/live/test_soak.py

.PHONY: lab
lab:
	tests/live/rigs/prepare.sh

.PHONY: deb rpm
deb rpm:
	packaging/build $@

clean:
	rm -rf .venv build dist *.egg-info

.venv/product: setup.cfg
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade 'pip>=23'
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/test: .venv/product
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	@touch $@

.venv/lint: .venv/test
	$(BIN)/python -m pip install --quiet --editable '.[lint]'
	@touch $@
