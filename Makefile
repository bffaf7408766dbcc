# Each target sets up what it needs: Debian packages, .venv, and the build.

# The interpreter that `make wheel` builds for.
PYTHON ?= python3

BIN := .venv/bin
WHEEL_PIP := build/wheel-venv/bin/python -m pip --disable-pip-version-check
CMAKE := cmake -S . -G Ninja $(if $(MLIR_DIR),-DMLIR_DIR=$(MLIR_DIR))
SOURCES = $(shell find include dialects lib passes python tools test docs \
                       -name '*.cpp' -o -name '*.h' -o -name '*.c')

.PHONY: build demo test bench lint format reference sanitize fuzz wheel clean packages
.NOTPARALLEL:

build: build/build.ninja
	ninja -C build

demo: build/build.ninja .venv/has-demo
	ninja -C build _core
	$(BIN)/python -m tegula_kernels.demo

test: build .venv/has-demo .venv/has-test
	build/bin/tegula-unit-tests --gtest_brief=1
	build/bin/tegula-api-tests --gtest_brief=1
	$(BIN)/lit --succinct --verbose build/test/lit
	$(BIN)/pytest --quiet
	$(MAKE) --no-print-directory lint

# Needs a GPU. `make bench ARGS=--help` lists the options.
bench: build/build.ninja .venv/has-demo .venv/has-bench
	ninja -C build _core
	$(BIN)/python -m benchmarks run --out build/bench $(ARGS)

# For example: make fuzz MINUTES=60 FUZZ="--jobs 16 --device cuda"
MINUTES ?= 10
fuzz: build .venv/has-demo .venv/has-test
	cd test && ../$(BIN)/python -m fuzz --seconds $$(($(MINUTES) * 60)) $(FUZZ)

lint: build .venv/has-demo .venv/has-test
	@clang-format-22 --dry-run --Werror $(SOURCES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python tools/tidy.py build

format: packages .venv/has-test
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
