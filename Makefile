# Each target installs what it lacks: system packages with apt, and Python packages into $(VENV).
#
#   make demo      label the sample posts         make lint      formatting and static checks
#   make test      C++ and Python tests           make format    reformat the sources
#   make sanitize  ASan, UBSan, TSan, fuzzers     make wheel     build the wheel into dist/
#   make quick     check and test only what differs from BASE, by default main
#   make standalone  compile each C++ file on its own: FILES=
#   make wheels    the wheels for clusters, one for each version of Python, into wheelhouse/
#   make bench     stoker beside its rivals: INPUT= COLUMN= MODEL= TOKENS= ROUNDS= RIVALS=
#   make bench-decoders  the same for decoders: CASE= INPUT= COLUMN= ROWS= ROUNDS= RIVALS=
#   make bench-kernels  time each kernel on the CPU, or with DEVICE=cuda on a GPU: FILTER=
#   make gpu-bundle  the GPU tests and benchmark, to take to another machine: INPUT= COLUMN=

PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell nproc)
CLANG_VERSION ?= 19
BASE ?= main
DEVICE ?= cpu
CASE ?= labels
# A unity build compiles each layer as one unit: quicker from nothing, slower after one edit.
UNITY ?= ON
# The GPU kernels are built if nvcc is there. ON installs it if it is not, and fails without them.
CUDA ?= $(if $(filter wheels,$(MAKECMDGOALS)),ON)
# The wheel for 3.12 serves the later versions too.
PYTHON_VERSIONS ?= 3.10 3.11 3.12

BUILD_PACKAGES := ca-certificates cmake g++ ninja-build pkg-config python3-dev python3-venv \
  libcli11-dev libfmt-dev libhwy-dev libpcre2-dev libsimdjson-dev libutf8proc-dev libxxhash-dev \
  libtomlplusplus-dev nlohmann-json3-dev libboost-context-dev libgmock-dev libgtest-dev \
  libdeflate-dev libjpeg-dev libpng-dev libwebp-dev libbenchmark-dev
# Only for their licence texts: see cmake/notices.py.
NOTICE_PACKAGES := libbz2-1.0 libcurl4 libmimalloc2.0 libxml2 libxsimd-dev
CLANG_PACKAGES := clang-$(CLANG_VERSION) libclang-rt-$(CLANG_VERSION)-dev llvm-$(CLANG_VERSION)

BIN := $(abspath $(VENV))/bin
UV_INSTALL := $(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python
IN_OLDEST := --python $(VENV)/oldest/bin/python
CTEST := ctest --output-on-failure --no-tests=error --parallel $(JOBS)
CLANG := clang++-$(CLANG_VERSION)
TEST_BUILD := --log-level=WARNING --no-warn-unused-cli -DPython_EXECUTABLE=$(BIN)/python \
  -DCMAKE_UNITY_BUILD=ON -DSTOKER_TESTS=ON
CLANG_BUILD := $(TEST_BUILD) -DCMAKE_CXX_COMPILER=$(CLANG) -DSTOKER_CUDA=OFF
ifeq ($(CUDA),ON)
  CUDA_FLAGS := -Ccmake.define.STOKER_CUDA=ON
  ifeq ($(shell PATH="$$PATH:$$CUDA_HOME/bin:/usr/local/cuda/bin" command -v nvcc),)
    CUDA_STAMP := $(VENV)/cuda.stamp
    CUDA_FLAGS += -Ccmake.define.STOKER_NVCC=$(abspath $(VENV))/cuda/nvidia/cu13/bin/nvcc
  endif
endif
WHEEL_SOURCES := $(shell find src python cmake -name __pycache__ -prune -o -type f -print) \
  CMakeLists.txt pyproject.toml LICENSE NOTICE README.md
WHEEL_FLAGS := --wheel --no-isolation -Cbuild-dir=build/release \
  -Ccmake.define.CMAKE_UNITY_BUILD=$(UNITY) $(CUDA_FLAGS)
CXX_SOURCES = $(shell find src python tests bench -regex '.*\.\(h\|cpp\|cu\|cuh\)')

export PATH := $(BIN):$(PATH)
export CMAKE_GENERATOR := Ninja
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
export CMAKE_CXX_COMPILER_LAUNCHER ?= $(shell command -v ccache)
export CMAKE_CUDA_COMPILER_LAUNCHER ?= $(CMAKE_CXX_COMPILER_LAUNCHER)
export AWS_EC2_METADATA_DISABLED := true
# uv installs no bytecode, and every import of PyTorch would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-oldest quick bench bench-decoders bench-kernels gpu-bundle wheel wheels \
  lint standalone format sanitize asan tsan clean packages clang java browser
.DELETE_ON_ERROR:

demo: $(VENV)/stoker.stamp
	$(BIN)/python examples/demo.py

# The wheel was built in build/release, so only the tests and the program are left to compile.
test: $(VENV)/stoker.stamp $(VENV)/test.stamp clang java browser
	cmake --build build/release
	$(CTEST) --test-dir build/release
	STOKER_BUILD=build/release $(BIN)/pytest $(PYTEST_FLAGS)
	$(MAKE) test-oldest

test-oldest: $(VENV)/oldest.stamp java
	STOKER_BUILD=build/release $(VENV)/oldest/bin/pytest @tests/python/oldest_tests.txt

quick: $(VENV)/build.stamp $(VENV)/test.stamp $(VENV)/lint.stamp clang
	@cmake -S . -B build/quick $(CLANG_BUILD) -DCMAKE_BUILD_TYPE=Quick -DSTOKER_PYTHON=ON
	@$(BIN)/python tools/quick.py --base $(BASE) --build build/quick --clang $(CLANG)

bench: $(VENV)/stoker.stamp $(VENV)/test.stamp $(VENV)/bench.stamp
	$(BIN)/python -m bench $(if $(INPUT),--input $(INPUT)) $(if $(COLUMN),--column "$(COLUMN)") \
	  $(if $(MODEL),--model "$(MODEL)") $(if $(TOKENS),--tokens $(TOKENS)) \
	  $(if $(ROUNDS),--rounds $(ROUNDS)) $(if $(RIVALS),--rivals $(RIVALS))

bench-decoders: $(VENV)/stoker.stamp $(VENV)/test.stamp $(VENV)/bench.stamp
	$(BIN)/python -m bench.suites.decoders $(CASE) $(if $(INPUT),--input "$(INPUT)") \
	  $(if $(COLUMN),--column "$(COLUMN)") $(if $(ROWS),--rows $(ROWS)) \
	  $(if $(ROUNDS),--rounds $(ROUNDS)) $(if $(RIVALS),--rivals $(RIVALS))

bench-kernels: build/wheel.stamp
	cmake --build build/release --target bench_$(DEVICE)
	build/release/bench/kernels/bench_$(DEVICE) $(if $(FILTER),--benchmark_filter='$(FILTER)')

# Of the test packages, the packer needs only tokenizers.
gpu-bundle: build/wheel.stamp
	$(UV_INSTALL) -c requirements/test.txt tokenizers
	cmake --build build/release --target stoker cuda_test simulated_cuda
	$(BIN)/python -m bench.gpu.pack --build build/release --wheel dist/*.whl \
	  $(if $(INPUT),--input "$(INPUT)") $(if $(COLUMN),--column "$(COLUMN)")

wheel: build/wheel.stamp
	@ls -lh dist/*.whl

# These share build/release with `make wheel`, which must then configure it for its Python again.
wheels: $(VENV)/build.stamp $(CUDA_STAMP)
	rm -rf build/wheel.stamp wheelhouse
	for version in $(PYTHON_VERSIONS); do tools/build_wheel.sh $$version $(WHEEL_FLAGS) || exit; done
	@ls -lh wheelhouse/*.whl

# clang-tidy reads a unity build's commands, since parsing the headers is most of its work.
# That build is configured for ASan, which brings in the fuzzers, and is never compiled.
lint: $(VENV)/lint.stamp clang
	@$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python tools/check_layers.py
	$(BIN)/python tools/check_docs.py
	cmake -S . -B build/tidy $(CLANG_BUILD) -DSTOKER_SANITIZE=address -DSTOKER_PYTHON=ON
	$(BIN)/run-clang-tidy.py -quiet -j $(JOBS) -p build/tidy -clang-tidy-binary $(BIN)/clang-tidy \
	  -checks=-bugprone-suspicious-include -source-filter '(?!.*nanobind)'

# That build is only configured, for its flags.
standalone: $(VENV)/build.stamp $(CUDA_STAMP) clang
	cmake -S . -B build/standalone $(TEST_BUILD) -DSTOKER_PYTHON=ON \
	  $(CUDA_FLAGS:-Ccmake.define.%=-D%)
	$(BIN)/python tools/check_standalone.py --build build/standalone --compiler $(CLANG) \
	  --jobs $(JOBS) $(FILES)

format: $(VENV)/lint.stamp
	@$(BIN)/clang-format -i $(CXX_SOURCES)
	$(BIN)/ruff check --select I --fix --quiet
	$(BIN)/ruff format

sanitize: asan tsan

# The sanitizers cannot see into Arrow's own allocator: ASan would miss overruns of its buffers,
# and TSan would take their reuse for a race.
asan tsan: export ARROW_DEFAULT_MEMORY_POOL := system

asan: $(VENV)/build.stamp clang
	cmake -S . -B build/asan $(CLANG_BUILD) -DSTOKER_SANITIZE=address,undefined
	cmake --build build/asan
	$(CTEST) --test-dir build/asan

tsan: $(VENV)/build.stamp clang
	cmake -S . -B build/tsan $(CLANG_BUILD) -DSTOKER_SANITIZE=thread
	cmake --build build/tsan --target base_test cuda_test pipeline_test job_test
	$(CTEST) --test-dir build/tsan --tests-regex '^(base|pipeline)$$'
	TSAN_OPTIONS=suppressions=$(abspath tests/tsan_suppressions.txt) \
	  $(CTEST) --test-dir build/tsan --tests-regex '^(cuda|job)$$'

clean:
	rm -rf build dist wheelhouse

packages:
	@tools/install_packages.sh $(BUILD_PACKAGES) $(NOTICE_PACKAGES)

clang: packages
	@tools/install_packages.sh $(CLANG_PACKAGES)

# For Spark: 4 needs Java 17 or later, and 3.5 cannot use Arrow on a later one.
java: packages
	@tools/install_packages.sh openjdk-17-jre-headless

# For the report's tests. Ubuntu has Chromium only as a snap, so there they take Chrome or skip.
browser: packages
	@grep -qx ID=ubuntu /etc/os-release || tools/install_packages.sh chromium fonts-dejavu-core

$(BIN)/uv: | packages
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv==0.13.15

$(VENV)/build.stamp $(VENV)/test.stamp $(VENV)/lint.stamp: \
    $(VENV)/%.stamp: requirements/%.txt requirements/build.txt | $(BIN)/uv packages
	$(UV_INSTALL) -r $<
	@touch $@

$(VENV)/bench.stamp: requirements/bench.txt | $(BIN)/uv
	$(UV_INSTALL) --no-deps -r $<
	@touch $@

$(VENV)/cuda.stamp: requirements/cuda.txt | $(BIN)/uv
	$(UV_INSTALL) --target $(VENV)/cuda -r $<
	@touch $@

# Fails if installing the wheel, with its dependencies, adds or changes any other package.
$(VENV)/oldest.stamp: requirements/oldest.txt build/wheel.stamp | $(BIN)/uv
	rm -rf $(VENV)/oldest
	$(BIN)/uv venv --quiet --python $(BIN)/python $(VENV)/oldest
	$(BIN)/uv pip install --quiet --system-certs $(IN_OLDEST) -r $<
	$(BIN)/uv pip freeze --quiet $(IN_OLDEST) > $@
	$(BIN)/uv pip install --quiet --system-certs $(IN_OLDEST) "$$(echo dist/*.whl)[delta,ray,spark]"
	$(BIN)/uv pip freeze --quiet $(IN_OLDEST) --exclude stoker | diff $@ -

# auditwheel has nothing to add to the wheel. It gives it the oldest manylinux tag that is true.
build/wheel.stamp: $(WHEEL_SOURCES) $(VENV)/build.stamp $(CUDA_STAMP)
	rm -rf build/wheel dist
	$(BIN)/python -m build --outdir build/wheel $(WHEEL_FLAGS) -Ccmake.define.STOKER_TESTS=ON
	$(BIN)/auditwheel repair --wheel-dir dist build/wheel/*.whl
	@touch $@

$(VENV)/stoker.stamp: build/wheel.stamp
	$(UV_INSTALL) --reinstall-package stoker dist/*.whl
	@touch $@
