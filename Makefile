PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
EVAL := $(BIN)/agency eval
DEMO := demo-output
AGENTS ?= $(CURDIR)/.agents

.PHONY: demo test wheel-test floors-test servers-test agents-test setups-test bench bench-sampling bench-local docs

demo: .venv/installed
	rm -rf $(DEMO) && mkdir $(DEMO)
	$(EVAL) compare --agent examples/support/new.py --baseline-agent examples/support/old.py \
		--inputs examples/support/suite.yaml --trials 2 --judge local \
		--runs-dir $(DEMO) --run-id support --report $(DEMO)/report.html

test: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q --numprocesses auto --dist loadfile

# The built wheel, with no extras, in an empty environment outside the checkout.
wheel-test: .venv/installed-dev
	$(BIN)/python -m tests.wheel_check

# The tests that lean most on libraries, with the lowest versions that pyproject.toml allows.
floors-test: .venv/installed-dev
	$(BIN)/python -m tests.floors_check

# Agents at a URL, against each protocol's own server. It needs Node.js.
servers-test: .venv/installed-dev .venv-servers/installed
	$(BIN)/pytest -q tests/real_servers/check_protocols.py

# Real frameworks and coding agents, against a server on loopback. It needs micromamba.
agents-test: .venv/installed-dev $(AGENTS)/installed
	AGENCY_EVAL_AGENTS=$(AGENTS) $(BIN)/pytest -q tests/real_agents

# Every set-up in both ways, with real package managers and coding agents, on loopback alone.
# As root, each runs as another user too.
setups-test: .venv/installed-dev $(AGENTS)/installed $(AGENTS)/tools/installed
	AGENCY_EVAL_ALL_SETUPS=1 AGENCY_EVAL_AGENTS=$(AGENTS) AGENCY_EVAL_TOOLS=$(AGENTS)/tools \
		unshare --net $$([ $$(id -u) = 0 ] || echo --map-root-user) \
		sh -c 'ip link set lo up && $(BIN)/pytest -q --numprocesses auto tests/setups'

bench-sampling: .venv/installed-dev $(AGENTS)/llama
	$(BIN)/python -m pip install --quiet gguf
	AGENCY_EVAL_AGENTS=$(AGENTS) $(BIN)/python -m benchmarks sampling

bench: .venv/installed-dev .venv-peers/installed
	$(BIN)/python -m benchmarks $(ONLY)

bench-local: .venv/installed-dev
	$(BIN)/python -m benchmarks local_judge local_actions

docs: .venv/installed-dev
	$(BIN)/python -m tests.test_docs

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[local]'
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[local,otel,cluster,bedrock,vertex]' --group dev
	touch $@

.venv-peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	touch $@

.venv-servers/installed: tests/real_servers/servers/requirements.txt tests/real_servers/servers/package.json
	$(PYTHON) -m venv .venv-servers
	.venv-servers/bin/python -m pip install --quiet --requirement $<
	cp tests/real_servers/servers/package.json .venv-servers/
	npm install --silent --no-audit --prefix .venv-servers
	touch $@

$(AGENTS)/installed: tests/real_agents/requirements.txt tests/real_agents/package.json
	micromamba create --quiet --yes --prefix $(AGENTS)/conda --channel conda-forge 'nodejs>=24'
	mkdir -p $(AGENTS)/npm && cp tests/real_agents/package.json $(AGENTS)/npm
	PATH=$(AGENTS)/conda/bin:$$PATH npm install --prefix $(AGENTS)/npm --no-audit --no-fund
	$(BIN)/uv venv --quiet --clear $(AGENTS)/py
	$(BIN)/uv pip install --quiet --python $(AGENTS)/py --requirement $<
	touch $@

$(AGENTS)/tools/installed:
	npm install --prefix $(@D) --no-audit --no-fund pnpm typescript
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $(@D)/packages poetry
	touch $@

$(AGENTS)/llama:
	micromamba create --quiet --yes --prefix $@ --channel conda-forge 'llama.cpp=*=cpu*'
