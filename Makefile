BIN := .venv/bin
ON_TWO_CORES := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
# The wheels in .venv are a ROS 2 of their own, and must not meet a sourced one.
unexport AMENT_PREFIX_PATH COLCON_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH RMW_IMPLEMENTATION ROS_DISTRO
# Or each of the tests' processes would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-long test-python38 check setup setup-training setup-checks

demo: setup
	$(BIN)/cap up --sim --terrain gap --difficulty 0.8 --video out/demo.mp4

# pip works on one core, and would compile far more modules than the tests import.
test:
	PIP_COMPILE=0 $(MAKE) --jobs 2 --output-sync --no-print-directory check test-python38
	$(ON_TWO_CORES) -m 'not real_time and not long'
	$(BIN)/pytest -m real_time

test-long: .venv/installed-checks
	$(ON_TWO_CORES) -m long

test-python38:
	OMP_NUM_THREADS=1 .ci/python38

check: setup-training .venv/installed-checks
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	shellcheck scripts/*.sh scripts/lib/*.sh docker/*.sh .ci/run .ci/python38
	$(BIN)/hadolint docker/*.Dockerfile
	$(BIN)/check-jsonschema --builtin-schema vendor.compose-spec docker/compose.yaml

setup: .venv/installed

# Apart from the rest, because torch with CUDA is several gigabytes, and the demo does without it.
setup-training: .venv/installed-training

setup-checks: .venv/installed-checks

.venv/installed: .python-version pyproject.toml constraints.txt scripts/setup.sh $(wildcard scripts/lib/*)
	scripts/setup.sh
	touch $@

# Never two pips at once.
.venv/installed-checks: | .venv/installed-training

.venv/installed-%: scripts/setup-%.sh .venv/installed
	$<
	touch $@
