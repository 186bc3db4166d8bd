# PYTHON=path and GENSIM_PYTHON=path select the interpreters, which are otherwise searched for.
PYTHON_VERSION := $(shell cat .python-version)
GENSIM_PYTHON_VERSION := 3.13
BIN := .venv/bin

.PHONY: demo kafka test test-kafka lint bench FORCE

demo: .venv/has-demo
	$(BIN)/nid-stream demo

kafka: .venv/has-demo
	@$(BIN)/python -m scripts.kafka

test: .venv/has-test .venv/has-pyldavis
	$(BIN)/python -m pytest -n 2 -m "not hypothesis"
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -n 2 -m hypothesis

# In one process, so that the tests share their brokers.
test-kafka: .venv/has-test
	NID_STREAM_TEST_APACHE_KAFKA=1 $(BIN)/python -m pytest tests/kafka -k apache

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# make bench CORPORA=DIRECTORY [SECTIONS="quality drift"]
bench: .venv/has-bench .venv-gensim/has-gensim
	$(BIN)/python -m benchmarks $(or $(CORPORA),$(error give the corpus directory: make bench CORPORA=DIRECTORY)) $(SECTIONS)

.venv/pyvenv.cfg: FORCE
	@scripts/ensure-venv .venv $(PYTHON_VERSION) "$(PYTHON)"

.venv/has-%: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

# An example in the manual uses pyLDAvis, which declares gensim but does not need it there.
.venv/has-pyldavis: .venv/has-test
	$(BIN)/python -m pip install --quiet --no-deps pyLDAvis funcy numexpr
	@touch $@

# gensim does not build on Python 3.14, so the benchmarks run it in a separate environment.
.venv-gensim/pyvenv.cfg: FORCE
	@scripts/ensure-venv .venv-gensim $(GENSIM_PYTHON_VERSION) "$(GENSIM_PYTHON)"

.venv-gensim/has-gensim: pyproject.toml .venv-gensim/pyvenv.cfg | .venv/pyvenv.cfg
	$(BIN)/python -m pip --python .venv-gensim install --quiet --group gensim
	@touch $@
