PYTHON ?= python3
PYTHONS ?= oldest 3.11 3.12 3.13 3.14
BIN := .venv/bin

.PHONY: demo test test-all random lint bench bench-real packages bridges docs matrix installs clean

demo: .venv/base
	$(BIN)/python examples/epidemic.py

test: .venv/dev
	OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n auto

test-all:
	ADJOINT_ALL_TESTS=1 EXPORT_STRIDE=1 $(MAKE) test

random: .venv/dev
	for run in first_order:5000 on_numba:2000 in_threads:500 vectorised:1000 speculative:1000 products_and_second_order:200 batches_and_checkpoints:200 within_a_budget:200; \
	do $(BIN)/python tests/random_programs/campaign.py $${run%:*} $${run#*:} || exit; done

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench
	rm -rf build/cache && mkdir -p build
	ADJOINT_CACHE_DIR=build/cache $(BIN)/python benchmarks/run.py --rounds 3 --json build/bench.json
	$(BIN)/python benchmarks/report.py build/bench.json --chart docs/performance.svg
	for part in latency compile_time orders memory ties threads; do $(BIN)/python benchmarks/$$part.py || exit; done

bench-real: .venv-real/installed
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 .venv-real/bin/python benchmarks/real/run.py

packages: .venv-real/installed
	OPENBLAS_NUM_THREADS=1 .venv-real/bin/python -m pytest -q -n auto tests/packages/check_packages.py tests/packages/test_page.py

bridges: .venv-bridges/installed
	.venv-bridges/bin/python -c "import jax, pymc, torch"  # or their tests would be skipped
	.venv-bridges/bin/python -m pytest -q tests/bridges tests/manual/test_manual.py -k bridges

docs: .venv/dev
	$(BIN)/python -c "from adjoint.ops.catalogue import reference_page as p; print(p(), end='')" > docs/functions.md
	$(BIN)/python tests/packages/listing.py

matrix:
	for version in $(PYTHONS); do .ci/matrix $$version -n auto || exit; done

installs:
	PYTHON=$(PYTHON) .ci/installs

clean:
	rm -rf .venv .venv-* build *.egg-info

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e ".[numba]"
	touch $@

.venv/bench: .venv/base
	$(BIN)/python -m pip install -q -e ".[bench]"
	touch $@

.venv/dev: .venv/base
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@

.venv-real/installed: pyproject.toml tests/packages/requirements.txt
	$(PYTHON) -m venv .venv-real
	.venv-real/bin/python -m pip install -q -e ".[numba,scipy]" pytest pytest-xdist -r tests/packages/requirements.txt
	touch $@

.venv-bridges/installed: pyproject.toml
	$(PYTHON) -m venv .venv-bridges
	.venv-bridges/bin/python -m pip install -q -e ".[numba,scipy,torch,jax,pymc]" torch==2.13.0 pytest markdown-it-py
	touch $@
