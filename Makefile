PYTHON ?= python3
BIN := .venv/bin
STEPMINE := $(BIN)/stepmine
DEMO := --workspace runs/demo

# Idle torch threads would otherwise spin on the cores that the sandboxes need.
export GOMP_SPINCOUNT ?= 2000

.PHONY: demo test test-models test-rest test-gpu lint bench bench-real bench-evolution bench-verifiers bench-mutual \
	bench-retrieval clean

demo: .venv/has-torch
	$(STEPMINE) generate demo $(DEMO)
	@printf '\nA solved trajectory, with the Q-value of each step:\n'
	@$(STEPMINE) sql $(DEMO) --file examples/trajectory.sql
	@printf '\nA preference pair:\n'
	@$(STEPMINE) sql $(DEMO) --file examples/pair.sql

# Two halves at once: each mostly waits on one core.
test: .venv/has-dev
	$(MAKE) --jobs=2 --keep-going --output-sync=target test-rest test-models lint

# The tests that load torch, and as many others as make the halves even.
MODEL_TESTS := tests/models tests/training tests/retrieval tests/jobs/test_evaluate.py \
	tests/jobs/test_consensus.py tests/jobs/test_broken_runs.py tests/jobs/test_own_formats.py \
	tests/curation/test_own_form_exports.py tests/curation/test_token_counts.py \
	tests/curation/test_trl.py tests/pipelines tests/report

test-models: .venv/has-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest $(MODEL_TESTS)

test-rest: .venv/has-dev
	$(BIN)/pytest $(addprefix --ignore=,$(MODEL_TESTS))

# What needs CUDA, on random weights. It downloads no model, and needs no sandbox or server.
test-gpu: .venv/has-test-gpu
	@$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch finds no GPU.")'
	$(BIN)/pytest tests/models/test_engine.py tests/training/test_cuda.py -k cuda

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench [PROBLEMS=gsm8k_train.jsonl] [VLLM_URL=...]; docs/benchmarks.md has the rest.
bench: .venv/has-dev
	$(BIN)/python -m benchmarks.search_yield
	$(BIN)/python -m benchmarks.engine_load
	$(BIN)/python -m benchmarks.torch_backend $(PROBLEMS) $(if $(VLLM_URL),--url $(VLLM_URL))

# make bench-real PROBLEMS=mawps.jsonl
bench-real: .venv/has-dev
	$(BIN)/python -m benchmarks.real_model $(PROBLEMS)

bench-evolution: .venv/has-dev
	$(BIN)/python -m benchmarks.evolution

bench-verifiers: .venv/has-dev
	$(BIN)/python -m benchmarks.verifiers

# make bench-mutual PROBLEMS=mawps.jsonl
bench-mutual: .venv/has-dev
	$(BIN)/python -m benchmarks.mutual $(PROBLEMS)

# make bench-retrieval SQUAD=xquad.en.json PROBLEMS=mawps.jsonl
bench-retrieval: .venv/has-dev
	$(BIN)/python -m benchmarks.retrieval $(SQUAD) $(PROBLEMS)

clean:
	rm -rf .venv runs/demo build dist *.egg-info

.venv/has-%: pyproject.toml constraints.txt constraints-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "stepmine needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints-dev.txt --editable '.[$*]'
	@touch $@
