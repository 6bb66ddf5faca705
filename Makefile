PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest
# Only errors: setuptools warns of every editable installation.
INSTALL := $(BIN)/python -m pip install --quiet --quiet

.PHONY: demo test lint test-live test-latest bench soak clean

demo: .venv/product
	@$(BIN)/arcscan demo

# Without bytecode, each program that a test starts would compile the source again.
test: .venv/test
	PYTHONDONTWRITEBYTECODE= $(PYTEST) -q -n 4 --dist worksteal

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The next four start real systems: they need root on Debian 12.
test-live: .venv/test lab
	$(PYTEST) -q -n 3 --dist loadfile --durations 10 tests/live

# What tests ARC, HTCondor, Slurm or OAR, on the newest of each that Debian has. Left out: ARC 7's
# repeats, and the test that needs a user namespace, which Linux refuses in a chroot.
LATEST = $(wildcard $(patsubst %,tests/live/test_%*.py,arc_config as_root condor glidein monitoring oar operator slurm)) tests/live/test_install.py
test-latest: .venv/test lab
	SUITE=unstable tests/live/rigs/prepare.sh
	SUITE=unstable tests/live/rigs/prepare.sh versions
	SUITE=unstable $(PYTEST) -q -n 3 --dist loadfile $(filter-out %_arc7.py,$(LATEST)) -k 'not root_squashed'

bench: .venv/test lab
	$(BIN)/python -m benchmarks $(ONLY)

soak: .venv/test lab
	SOAK_ENDINGS=50000 $(PYTEST) -q -s --timeout 21600 tests/live/test_soak.py
	SLOW_SOAK_ENDINGS=2000 $(PYTEST) -q -s --timeout 21600 tests/live/test_soak_slow.py

.PHONY: lab
lab:
	tests/live/rigs/prepare.sh

.PHONY: deb rpm
deb rpm:
	packaging/build $@

clean:
	rm -rf .venv build dist *.egg-info

.venv/product: setup.cfg
	@echo "Installing into .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(INSTALL) --upgrade 'pip>=23'
	@$(INSTALL) --editable .
	@touch $@

.venv/test: .venv/product
	@$(INSTALL) --editable '.[test]'
	@touch $@

.venv/lint: .venv/test
	@$(INSTALL) --editable '.[lint]'
	@touch $@
