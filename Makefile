PYTHON ?= python3
SERVE := .venv
DEV := .venv-dev
export ORT_DISABLE_TELEMETRY := 1

.PHONY: run test lint demo

run: $(SERVE)/installed  ## serve the demo on 127.0.0.1:8000, without torch
	$(SERVE)/bin/lithoscope serve

test: $(DEV)/installed
	$(DEV)/bin/pytest --ignore tests/archive
	tests/archive/isolated $(DEV)/bin/pytest tests/archive

lint: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports --no-cache

demo: $(DEV)/installed  ## rebuild the shipped model, and the README's pictures of it
	rm -rf build/demo
	$(DEV)/bin/lithoscope phantoms build/demo/phantoms --count 100 --seed 0
	$(DEV)/bin/lithoscope train build/demo/phantoms --out build/demo/model --recipe training/lithoscope_training/recipes/demo.toml
	rm -rf models/lithoscope/demo
	cp -r build/demo/model models/lithoscope/demo
	$(DEV)/bin/lithoscope classify docs/phantom.png --out build/demo/result
	cp build/demo/result/phantom.sheet.png docs/sheet.png

$(SERVE)/installed: pyproject.toml
	$(PYTHON) -m venv $(SERVE)
	$(SERVE)/bin/pip install --quiet --editable .
	touch $@

$(DEV)/installed: pyproject.toml
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet --editable '.[train,dev]'
	touch $@
