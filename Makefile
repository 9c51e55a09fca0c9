# Needs Python 3.11 or later. Each target builds the virtual environment that it runs in.
PYTHON ?= python3
# Many tests wait for a process, so three workers keep two cores busy.
WORKERS ?= 3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n $(WORKERS) --dist loadgroup
# The suites that spend their time in other people's programs.
INTEROP := tests/interop $(sort $(shell find tests/adapters -name 'test_official_*.py' -o -name test_oidc_provider.py)) \
	$(addprefix tests/adapters/,http_server/test_hosts.py http_server/test_nginx.py http_server/test_requests.py \
	http_server/test_routes.py http_server/test_stopping.py stores/test_faults.py stores/test_redis_failover.py \
	gateway/test_end_to_end.py gateway/test_team.py)
# The suites that start `mcp-sansio` afresh for nearly every test.
COMMANDS := $(addprefix tests/adapters/,cli doctor/test_command.py trace/test_command.py gateway/test_commands.py \
	gateway/test_pairings.py gateway/test_replicas.py extensions/test_command_line.py \
	extensions/test_through_a_gateway.py)

.PHONY: demo test commands interop promises quick coverage lint compiled peers ecosystem conformance fuzz soak bench clean

demo: .venv-demo/.installed
	@.venv-demo/bin/mcp-sansio demo

# Tests whose peer could not be installed say so themselves: they skip, or fail when CI=true.
test: compiled
	@$(BIN)/python tests/peers/install.py || test "$$CI" != true
	@$(PYTEST) $(addprefix --ignore ,$(COMMANDS) $(INTEROP)) $(ARGS)

commands: compiled
	@$(PYTEST) $(COMMANDS) $(ARGS)

interop: compiled
	@$(BIN)/python tests/peers/install.py || test "$$CI" != true
	@$(PYTEST) $(INTEROP) $(ARGS)

# It takes the last release from git's history. One worker unpacks and starts that just once.
promises: compiled
	$(BIN)/python -m pytest tests/release $(ARGS)

# Tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE each would compile the source afresh.
compiled: .venv/.installed
	@$(BIN)/python -m compileall -q mcp_core adapters

# tests/core drives the core alone, in virtual time, so it takes the same branches in every run.
quick: .venv/.installed
	$(BIN)/python -m pytest -n $(WORKERS) --quiet tests/core $(ARGS)

coverage: .venv/.installed
	$(BIN)/coverage run --branch --source mcp_core -m pytest --quiet tests/core
	$(BIN)/coverage report --skip-covered --show-missing
	$(BIN)/coverage json --quiet -o - | $(BIN)/python tests/branches.py

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/mypy --strict --platform win32 --cache-dir .mypy_cache/win32

peers:
	$(PYTHON) tests/peers/install.py

# Tests against other people's heavy libraries, which stay out of .venv and out of `make test`.
# The SDK 1.x cannot share an environment with 2.x, so there are two, which are built side by side.
ecosystem:
	@$(MAKE) --no-print-directory --jobs 2 .venv-ecosystem/.installed .venv-ecosystem-v1/.installed
	@$(PYTHON) tests/peers/install.py || test "$$CI" != true
	.venv-ecosystem/bin/mypy --strict --follow-imports silent --cache-dir .mypy_cache/ecosystem adapters/mcp_adapters/frameworks/*.py
	.venv-ecosystem/bin/python -m pytest tests/ecosystem $(ARGS)

conformance: .venv/.installed
	@$(BIN)/python tests/peers/install.py
	$(BIN)/python -m tests.conformance.run $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m tests.conformance.replicas)

fuzz: .venv/.installed
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --requirement tests/fuzz/requirements.txt
	$(BIN)/python -m tests.fuzz $(ARGS)

soak: .venv/.installed
	$(BIN)/python -m tests.soak $(ARGS)

bench: .venv/.installed
	@$(BIN)/python tests/peers/install.py || true
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .venv-demo .venv-ecosystem .venv-ecosystem-v1 .peers build dist *.egg-info

.venv/.installed: PROJECT = .[dev]
.venv-demo/.installed: PROJECT = .
.venv-ecosystem/.installed: PROJECT = .
.venv-ecosystem/.installed: PINS = --requirement tests/ecosystem/requirements.txt
.venv-ecosystem/.installed: tests/ecosystem/requirements.txt
.venv-ecosystem-v1/.installed: PROJECT = .
.venv-ecosystem-v1/.installed: PINS = --requirement tests/ecosystem/requirements-v1.txt
.venv-ecosystem-v1/.installed: tests/ecosystem/requirements-v1.txt
%/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; name one with PYTHON=...")'
	test -x $*/bin/pip || $(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --disable-pip-version-check --editable '$(PROJECT)' $(PINS)
	@touch $@
