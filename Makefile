PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test test-quick lint docs bench geo leaderboard discovery own-graph time-split
.PHONY: reproduce-table2 reproduce-joint reproduce-walk
.PHONY: pretrain calibration inductive audit matching verdicts releases
.PHONY: reproduce-nlfm bench-answers bench-serve bench-tables bench-peers bench-scale bench-gpu bench-ray
.PHONY: bench-throughput

demo: $(INSTALLED)
	@$(BIN)/python experiments/demo.py

# Two workers share the cores, so the libraries' own threads would only spin against each other.
# tests/conftest.py groups and orders the tests for them.
# Without bytecode on disk, each process that a test starts would compile the package again.
PYTEST := NUMBA_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

test: $(INSTALLED)
	$(PYTEST)

test-quick: $(INSTALLED)
	$(PYTEST) -m "not slow"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python docs/build.py

bench: $(INSTALLED)
	$(BIN)/python experiments/bench.py $(OPTIONS)

# docs/results.md explains the variables. They go by the environment, so a path stays text.
leaderboard: $(INSTALLED)
	@$(BIN)/python experiments/leaderboard.py --datasets "$$DATASETS" $(OPTIONS)

discovery: $(INSTALLED)
	@$(BIN)/python experiments/discovery.py --datasets "$$DATASETS" $(OPTIONS)

reproduce-nlfm: $(INSTALLED)
	@$(BIN)/python experiments/nlfm.py $(OPTIONS)

bench-peers: $(INSTALLED)
	@$(BIN)/python experiments/side_by_side.py $(OPTIONS)

pretrain calibration inductive audit matching verdicts releases: $(INSTALLED)
	@$(BIN)/python experiments/$@.py $(OPTIONS)

bench-answers: $(INSTALLED)
	@$(BIN)/python experiments/answering.py $(OPTIONS)

bench-ray: $(INSTALLED)
	@$(BIN)/python experiments/partitions.py $(OPTIONS)

# It installs and downloads nothing, so it also runs in an environment of the GPU machine's own.
bench-gpu:
	@PYTHONPATH=. $(if $(wildcard $(INSTALLED)),$(BIN)/python,$(PYTHON)) experiments/gpu.py $(OPTIONS)

bench-scale bench-serve bench-throughput: bench-%: $(INSTALLED)
	@$(BIN)/python experiments/$*.py $(OPTIONS)

bench-tables: $(INSTALLED)
	@$(BIN)/python experiments/tables.py $${TABLES:+--tables "$$TABLES"} $(OPTIONS)

time-split: $(INSTALLED)
	@$(BIN)/python experiments/time_split.py "$$EVENTS" $(OPTIONS)

own-graph: $(INSTALLED)
	@$(BIN)/python experiments/own_graph.py $${HETIONET:+--hetionet "$$HETIONET"} $(OPTIONS)

reproduce-table2 reproduce-joint reproduce-walk: reproduce-%: $(INSTALLED)
	@$(BIN)/python experiments/$*.py --datasets "$$DATASETS" --models "$$MODELS" --seeds "$$SEEDS" \
		--losses "$${LOSSES:-paper}" $(if $(filter 1,$(ACCEPT_NYT)),--accept-terms) $(OPTIONS)

geo: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable ".[geo]"
	$(BIN)/python datasets/build_geo.py

$(INSTALLED): setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	@touch $@
