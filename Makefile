# Each target makes .venv when it needs one.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable
IN_PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test lint docs gate kernels gpu-check lowest clean

demo: $(VENV)/.runtime
	$(BIN)/decision label examples/inbox.csv --questions examples/team.yaml --out runs/demo
	$(BIN)/python examples/stand_in.py runs/demo

test: $(VENV)/.dev
	$(BIN)/pytest $(IN_PARALLEL)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.runtime
	$(BIN)/python -m scripts.commands_page

# The starter model's answers on the examples, against the committed baseline.
gate: $(VENV)/.runtime
	$(BIN)/decision eval examples/tickets.jsonl --out runs/ci --overwrite --device cpu --precision float32 \
		--model google/flan-t5-base --revision 7bcac572ce56db69c1ea7c8af255c5d7c9672fc2
	$(BIN)/decision gate runs/ci --baseline examples/ci/baseline --rules examples/ci/rules.toml

# flash-linear-attention's kernels, in Triton's interpreter. They are kept apart, since transformers would notice them.
kernels: $(VENV)/.dev
	test -d $(VENV)/triton || $(BIN)/python -m pip install --quiet --no-compile --no-deps --target $(VENV)/triton \
		triton==3.9.0 fla-core==0.6.2 einops
	TRITON_INTERPRET=1 PYTHONPATH=$(VENV)/triton $(BIN)/pytest -q --disable-warnings tests/backends/test_triton_kernels.py

# Writes gpu-report.md, with the torch that $(PYTHON) has. It installs and downloads nothing.
gpu-check:
	PYTHONPATH=src:.gpu-packages $(PYTHON) -m benchmarks.gpu $(FLAGS)

# What gpu-check needs beyond an image with torch, transformers, peft, the scientific packages and pytest-xdist.
GPU_PYTHON ?= 3.12
.gpu-packages:
	$(PYTHON) -m pip install --quiet --no-compile --no-deps --only-binary :all: --python-version $(GPU_PYTHON) \
		--constraint constraints.txt --target $@ . fla-core==0.6.2 einops torchao annotated-types chardet et-xmlfile \
		jiter openpyxl orjson platformdirs pydantic pydantic-core typer typing-extensions typing-inspection

# The tests with the lowest versions that pyproject.toml allows with these extras. Needs uv, and about 6 GB.
EXTRAS := audio fp8 heic mcp mlx modelscope ray serve train
lowest: export VIRTUAL_ENV = $(CURDIR)/.venv-lowest
lowest:
	uv venv --quiet --clear --python $(PYTHON) .venv-lowest
	uv pip install --quiet --resolution lowest-direct -r pyproject.toml $(addprefix --extra ,$(EXTRAS))
	uv pip freeze --quiet > .venv-lowest/pins.txt
	uv pip install --quiet --constraint .venv-lowest/pins.txt --editable '.[dev]'
	.venv-lowest/bin/pytest $(IN_PARALLEL) -m 'not real_model'

clean:
	rm -rf $(VENV) .venv-lowest .gpu-packages .mypy_cache .pytest_cache .ruff_cache .import_linter_cache

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/.runtime
