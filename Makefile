PYTHON ?= python3
SERVE := .venv
DEV := .venv-dev
NPM := build/node_modules/installed
QUICK := tests/models/bundle tests/models/decide/test_decision.py tests/models/decide/test_ood.py tests/models/explain \
	tests/models/media/test_raster.py tests/models/media/test_folders.py tests/models/decide/test_verdict.py \
	tests/service/routes/test_classify.py tests/service/routes/test_model.py tests/training/config \
	tests/training/calibration/test_thresholds.py tests/training/data/test_layouts.py \
	tests/training/families/protopnet/test_losses.py
ISOLATED := tests/service/pacs/archive tests/training/cluster
WHEELS := build/wheels
PYTHON_VERSION = 3.12
DEVICE = cuda
LONG := tests/browser/test_walkthrough.py tests/package/test_install.py
export ORT_DISABLE_TELEMETRY := 1
unexport PYTHONDONTWRITEBYTECODE  # the tests start hundreds of processes, which would each compile the source

.PHONY: run test test-open test-isolated test-long test-quick test-gpu gpu-wheels lint manual demo samples

run: $(SERVE)/installed  ## serve the demo on 127.0.0.1:8000, without torch
	$(SERVE)/bin/lithoscope serve

test: test-open test-isolated test-long

# Two processes of one thread each use two cores better than one process of two.
test-open: $(DEV)/installed $(NPM)
	OMP_NUM_THREADS=1 $(DEV)/bin/pytest -n 2 --dist loadfile $(addprefix --ignore ,$(ISOLATED) $(LONG))

test-long: $(DEV)/installed  # apart, since pytest would begin them last
	OMP_NUM_THREADS=1 $(DEV)/bin/pytest $(LONG)

# In its user namespace, pytest could not tidy away what nginx owns in the shared temporary folder.
test-isolated: $(DEV)/installed build/dcmtk
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	OMP_NUM_THREADS=1 tests/isolated $(DEV)/bin/pytest --basetemp "$$scratch" $(ISOLATED)

test-quick: $(DEV)/installed  ## in under a minute: no browser, archive or training run
	OMP_NUM_THREADS=1 $(DEV)/bin/pytest -n 2 --dist loadfile $(QUICK)

# It builds no environment, because a GPU machine may have no network: see docs/gpu.md.
test-gpu: PYTHON := $(firstword $(wildcard $(DEV)/bin/python) $(PYTHON))
test-gpu: CARRIED = $(if $(filter $(DEV)/%,$(PYTHON)),,$(wildcard $(WHEELS)/*.whl))
test-gpu:  ## in under eight minutes; DEVICE=cpu leaves the GPU out
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(if $(CARRIED),$(PYTHON) -m pip install --quiet --no-index --no-deps --target "$$scratch" $(CARRIED) &&) \
	TMPDIR="$$scratch" PYTHONPATH="$$scratch$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) tests/gpu --device $(DEVICE)

gpu-wheels:  ## the small packages that a machine set up for PyTorch usually lacks
	rm -f $(WHEELS)/*.whl
	$(PYTHON) -m pip download --quiet --dest $(WHEELS) --no-deps --only-binary :all: --constraint docker/locks/train.txt \
		--python-version $(PYTHON_VERSION) --platform manylinux2014_x86_64 \
		pydantic pydantic-core annotated-types typing-inspection typing-extensions pydicom zuko

manual: $(DEV)/installed  ## into build/manual; a broken link fails it
	$(DEV)/bin/mkdocs build --strict

lint: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports --no-cache

demo: $(DEV)/installed  ## rebuild the shipped model, and the manual's pictures of it
	rm -rf build/demo
	$(DEV)/bin/python -c "import pathlib, lithoscope_training.phantoms.files as files; files.write_demo_set(pathlib.Path('build/demo/phantoms'))"
	$(DEV)/bin/lithoscope train build/demo/phantoms --out build/demo/model --recipe training/lithoscope_training/families/protopnet/recipes/demo.toml
	rm -rf models/lithoscope/demo
	cp -r build/demo/model models/lithoscope/demo && chmod 755 models/lithoscope/demo
	$(DEV)/bin/lithoscope classify docs/phantom.png --out build/demo/result
	cp build/demo/result/phantom.sheet.png docs/sheet.png
	PYTHONPATH=tests $(DEV)/bin/python tests/browser/screenshots.py

samples: $(DEV)/installed  ## render the phantoms that the viewer offers
	$(DEV)/bin/python -c "import pathlib, lithoscope_training.phantoms.files as files; files.write_samples(pathlib.Path('models/lithoscope/samples'))"

$(SERVE)/installed: pyproject.toml
	$(PYTHON) -m venv $(SERVE)
	$(SERVE)/bin/pip install --quiet --editable .
	touch $@

$(DEV)/installed: pyproject.toml
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet --no-compile --editable '.[train,cluster,dev]'
	touch $@

build/dcmtk:  # Debian's dcmqrscp has no TLS. Without micromamba, its tests say what they lack.
	-micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge dcmtk=3.7.0

$(NPM): Makefile  ## the accessibility checker, two FHIR validators and a FHIR server
	npm install --silent --no-save --no-package-lock --ignore-scripts --prefix build \
		axe-core@4.14.1 @medplum/core@4.3.12 @medplum/definitions@4.3.12 @medplum/fhir-router@4.3.12 fhir@4.12.0
	touch $@
