# Any Python 3 will do: it only installs uv, which finds or downloads the version in .python-version.
PYTHON ?= python3
UV_VERSION := 0.14.1
UV := .envs/uv-$(UV_VERSION)/bin/uv
BIN := .venv/bin
PRODUCT := pyproject.toml wheel_scripts.py $(shell find configs models scripts -type f -not -name '*.pyc')
REQUIREMENTS := --all-extras --group dev

.PHONY: install demo test lock

install: .venv/installed

demo: install
	$(BIN)/protoalign train --recipe source_only --output_dir runs/demo-source-only
	$(BIN)/protoalign train --baseline_dir runs/demo-source-only --output_dir runs/demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --ignore tests/hosts/real

# Runs outside the checkout, where pyenv does not replace the default Python with that of .python-version.
$(UV):
	cd / && $(PYTHON) -m venv --clear "$(CURDIR)/.envs/uv-$(UV_VERSION)"
	$(@D)/python -m pip install -q --disable-pip-version-check --only-binary :all: uv==$(UV_VERSION)

# A lock file is applied as constraints, so that the CPU build of torch (UV_TORCH_BACKEND=cpu) installs no CUDA library.
.venv/dependencies: .python-version requirements.lock | $(UV)
	$(UV) venv -q --clear --seed .venv
	$(UV) pip install --python .venv -c requirements.lock -r pyproject.toml $(REQUIREMENTS)
	touch $@

# The installed package is a copy of the code, so it is installed again after each change.
.venv/installed: .venv/dependencies $(PRODUCT) | $(UV)
	$(UV) pip install -q --python .venv --no-deps --no-build-isolation --reinstall .
	touch $@

include hosts.mk

# Pins the latest releases that pyproject.toml allows. Unlike uv.lock, this format holds no package index's URL.
COMPILE = env -u UV_TORCH_BACKEND $(UV) pip compile -q --upgrade --universal --no-annotate --custom-compile-command 'make lock'
lock: | $(UV)
	$(COMPILE) --python-version $(shell cat .python-version) pyproject.toml $(REQUIREMENTS) -o requirements.lock
	$(COMPILE) --python-version $(LABEL_PYTHON) --group label -o requirements-label.lock
	$(COMPILE) --python-version $(DEPLOY_PYTHON) pyproject.toml --group deploy -o requirements-deploy.lock
