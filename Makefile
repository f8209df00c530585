PYTHON ?= python3
LLAMA_SERVER ?= llama-server
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# A process for each core, with one thread each: torch's threads are many times slower when they share cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: install demo lint test test-all bench

install: .venv/.all

# Sized to take under ten minutes on a slow 2-core CPU.
demo: .venv/.local
	$(BIN)/unflatter pressure --model hf:HuggingFaceTB/SmolLM3-3B --dtype int8 \
		--extra-body '{"chat_template_kwargs": {"enable_thinking": false}}' --system "Answer in one sentence." \
		--suite health --limit 6 --tactics authority --rounds 1 --max-tokens 64

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST) -m "not slow"

test-all: test .venv-inspect/.ready
	$(PYTEST) -m slow

# One after another, on a machine that is doing nothing else. ONLY=judge runs one of the engine's workloads.
bench: install $(if $(ONLY),,.venv-inspect/.ready)
ifndef ONLY
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.exports
	$(BIN)/python benchmarks/hosted.py
	$(BIN)/python benchmarks/guard.py
endif
	$(BIN)/python benchmarks/local.py --llama-server $(LLAMA_SERVER) $(if $(ONLY),--only $(ONLY))

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("unflatter needs Python 3.11 or newer: run make with PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.local: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[local]'
	@touch $@

.venv/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[anthropic,hub,local,train,serve,cluster,dev]'
	@touch $@ .venv/.local

# For the tests of its tasks, and as a peer in the benchmark. Its pins clash with those in constraints.txt.
.venv-inspect/.ready: pyproject.toml constraints-inspect.txt
	$(PYTHON) -m venv .venv-inspect
	.venv-inspect/bin/python -m pip install --quiet --constraint constraints-inspect.txt --editable '.[inspect]'
	@touch $@
