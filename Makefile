# Each target sets up what it needs: Debian packages, .venv, and the build.

# The interpreter that `make wheel` builds for.
PYTHON ?= python3

BIN := .venv/bin
WHEEL_PIP := build/wheel-venv/bin/python -m pip --disable-pip-version-check
CMAKE := cmake -S . -G Ninja $(if $(MLIR_DIR),-DMLIR_DIR=$(MLIR_DIR))
SOURCES = $(shell find include dialects lib passes python tools test docs \
                       -name '*.cpp' -o -name '*.h' -o -name '*.c')

PYTEST := $(BIN)/pytest --quiet
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)
# Runs the targets that follow two at a time. Each uses all cores at times, and one at others.
OVERLAP = $(MAKE) --no-print-directory --jobs 2

# Without bytecode, every process that imports torch compiles it for seconds.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build demo test test-quick test-newest test-newest-torch test-models test-native
.PHONY: test-python test-python-quick bench ptx fuzz
.PHONY: lint lint-quick lint-types lint-tidy format reference sanitize wheel clean packages

# Only OVERLAP may run jobs at once: two installs into .venv would collide.
ifeq ($(MAKELEVEL),0)
.NOTPARALLEL:
endif

build: build/build.ninja
	ninja -C build

demo: build/build.ninja .venv/has-demo
	ninja -C build _core
	$(BIN)/python -m tegula_kernels.demo

test: lint-quick build/build.ninja
	$(OVERLAP) .venv/has-test build
	$(OVERLAP) test-python test-native lint-types lint-tidy

# The compiler's own tests, on one simulated card. It leaves out torch's compiler and the kernels.
QUICK := $(addprefix test/python/,frontend language compiler simulator runtime)
test-quick: lint-quick build/build.ninja
	$(OVERLAP) .venv/has-test build
	$(OVERLAP) test-python-quick test-native

test-python-quick: build .venv/has-test
	$(PYTEST) -n auto --dist worksteal $(QUICK) \
	  -m 'not slow' -k 'not (sm80 or sm_8 or sm_100 or sm_120)'

test-native: build .venv/has-test
	build/bin/tegula-unit-tests --gtest_brief=1
	build/bin/tegula-api-tests --gtest_brief=1
	$(BIN)/lit --succinct --verbose build/test/lit

# One worker more than there are cores fills the time in which others wait for their processes.
# The tests of a file share kernels, so one worker takes them all.
test-python: build .venv/has-test
	$(PYTEST) -n $$(($$(nproc) + 1)) --dist loadfile --no-loadscope-reorder

# What depends on transformers' internals, with its newest release.
test-newest: build .venv/has-test
	rm -rf build/newest
	$(BIN)/python -m pip install --quiet --no-compile --target build/newest --group newest
	PYTHONPATH=$(CURDIR)/build/newest $(BIN)/pytest --quiet -k 'not sm80' \
	  test/python/kernels/test_transformers.py test/python/kernels/test_stored.py

# What depends on Inductor's internals, with the newest torch. It downloads 3 GB, so CI leaves it out.
test-newest-torch: build .venv/has-test
	rm -rf build/newest-torch
	$(BIN)/python -m pip install --quiet --no-compile --target build/newest-torch torch
	PYTHONPATH=$(CURDIR)/build/newest-torch $(BIN)/pytest --quiet test/python/inductor

# `accelerate` on the real Boltz-2, OpenFold3 and Protenix.
test-models: build .venv/has-test
	rm -rf build/models
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --ignore-requires-python \
	  --target build/models --group models
	PYTHONPATH=$(CURDIR)/build/models $(BIN)/pytest --quiet test/python/kernels/test_models.py

# Needs a GPU. `make bench ARGS=--help` lists the options.
bench: build/build.ninja .venv/has-bench
	ninja -C build _core
	$(BIN)/python -m benchmarks run --out build/bench $(ARGS)

# Needs no GPU. For example: make ptx ARGS="--out /tmp/old", and later ARGS="--against /tmp/old".
ptx: build/build.ninja .venv/has-demo
	ninja -C build _core
	$(BIN)/python -m benchmarks ptx $(ARGS)

# For example: make fuzz MINUTES=60 FUZZ="--jobs 16 --device cuda"
MINUTES ?= 10
fuzz: build .venv/has-test
	cd test && ../$(BIN)/python -m fuzz --seconds $$(($(MINUTES) * 60)) $(FUZZ)

lint: lint-quick lint-types lint-tidy

lint-quick: packages .venv/has-lint
	@clang-format-22 --dry-run --Werror $(SOURCES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check

# Most of mypy's time goes to torch, so checkouts share what it remembers.
lint-types: .venv/has-test
	$(BIN)/mypy --cache-dir "$(CACHE)/tegula-mypy"

lint-tidy: build
	$(BIN)/python tools/tidy.py build

format: packages .venv/has-lint
	@clang-format-22 -i $(SOURCES)
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

# The dialect and pass reference, generated from TableGen.
reference: build/build.ninja
	ninja -C build tegula-reference
	@ls build/docs/*.md

# LLVM's archives are not instrumented, so they would not undo the poisoning that inlined
# copies of their allocators do.
sanitize: export ASAN_OPTIONS := allow_user_poisoning=0
sanitize: packages .venv/has-test
	tools/install-packages.sh libclang-rt-22-dev
	$(CMAKE) -B build-sanitize -DTEGULA_SANITIZE=ON -DTEGULA_BUILD_PYTHON=OFF
	ninja -C build-sanitize
	build-sanitize/bin/tegula-unit-tests --gtest_brief=1
	build-sanitize/bin/tegula-api-tests --gtest_brief=1
	$(BIN)/lit --succinct --verbose build-sanitize/test/lit

# libtegula does not depend on Python, so only the module is compiled again. pip's own
# isolation would move pybind11's headers each time, and defeat ccache.
wheel: build/build.ninja
	ninja -C build tegula
	$(PYTHON) -m venv --clear build/wheel-venv
	$(WHEEL_PIP) install --quiet pybind11 scikit-build-core
	$(WHEEL_PIP) wheel . --no-deps --wheel-dir dist --no-build-isolation --check-build-dependencies \
	  --config-settings "build-dir=build/wheel/{wheel_tag}" \
	  --config-settings "cmake.define.TEGULA_PREBUILT_LIBRARY=$(CURDIR)/build/lib/libtegula.so"

clean:
	rm -rf build build-sanitize build-wheel dist python/tegula/*.so

packages:
	@tools/install-packages.sh

build/build.ninja: | packages .venv/has-build
	$(CMAKE) -B build "-DPython_EXECUTABLE=$(CURDIR)/$(BIN)/python"

.venv/has-%: pyproject.toml | packages
	tools/install-python-group.sh $*
	@touch $@
