# Needs only make and Python 3.11 or later. Everything is installed inside this folder.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint install test-agents test-ag-ui test-model test-install test-lowest test-newest

demo: $(INSTALLED)
	@$(BIN)/stategate demo

test: $(INSTALLED)
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

# Other frameworks' agents behind the gate. Each gets an environment of its own, in the cache.
test-agents: $(INSTALLED)
	$(BIN)/pytest tests/agents/frameworks.py

# Asks the model in the environment, which may cost money.
test-model: $(INSTALLED)
	$(BIN)/pytest tests/models/real_model.py

# Needs node and npm.
test-ag-ui: $(INSTALLED)
	npm install --prefix .tools/ag-ui --no-save --no-package-lock --ignore-scripts @ag-ui/client@1
	NODE_PATH=.tools/ag-ui/node_modules $(BIN)/pytest -x --timeout 40 tests/gateway/real_ag_ui.py

test-install: | $(UV)
	.tools/bin/python .ci/check_install.py wheel
	.tools/bin/python .ci/check_install.py git

# Each takes TESTS=PATHS. NEWEST is a version or an interpreter's path; uv fetches a missing one.
NEWEST ?= 3.14

test-lowest: | $(UV)
	$(call test_in,.tools/lowest,3.11,lowest-direct)

test-newest: | $(UV)
	$(call test_in,.tools/newest,$(NEWEST),highest)

define test_in
$(UV) venv --clear --python $(2) $(1)
$(UV) pip install --python $(1) --resolution $(3) -e . -r pyproject.toml --all-extras --group dev
$(1)/bin/pytest $(TESTS)
endef

$(INSTALLED): pyproject.toml | $(UV)
	UV_PROJECT_ENVIRONMENT=.venv $(UV) sync --inexact --all-extras --python .tools/bin/python
	@touch $@

$(UV):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Stategate needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet --disable-pip-version-check uv
