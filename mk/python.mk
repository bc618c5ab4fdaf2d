PACKAGES += python-client-tools inspect-types
TESTS += test-python-client $(if $(LONG),test-inspect)
LINTS += lint-python-client

PYTHON_CLIENT_PINS := httpx==0.29.0 pytest==9.2.0 opentelemetry-api==1.46.2 openapi-spec-validator==0.9.0 pydantic==2.14.4
INSPECT_VERSION := 0.3.299
INSPECT_TYPES := $(TOOLS_DIR)/inspect-types-$(INSPECT_VERSION)
INSPECT := $(TOOLS_DIR)/inspect

.PHONY: python-client-tools inspect-types test-python-client test-inspect lint-python-client

python-client-tools: $(VENV)/bin/python host-runtime
	scripts/need-debs git
	$(VENV)/bin/pip install --quiet --disable-pip-version-check $(PYTHON_CLIENT_PINS)

test-python-client: python-client-tools build
	$(VENV)/bin/pytest -q -rs client/python

# Inspect finds the provider by its entry point, so the package is installed, beside Inspect's many requirements.
test-inspect: build
	python3 -m venv $(INSPECT)
	$(INSPECT)/bin/pip install --quiet --disable-pip-version-check --no-compile \
		$(filter pytest==%,$(PYTHON_CLIENT_PINS)) inspect-ai==$(INSPECT_VERSION) --editable 'client/python[inspect]'
	$(INSPECT)/bin/pytest -q -rs client/python/tests/test_inspect.py

# For mypy, Inspect needs no requirement but pydantic and anyio. No test can import it from here.
inspect-types: $(INSPECT_TYPES)

$(INSPECT_TYPES): | $(VENV)/bin/python
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile --no-deps --target $@ inspect-ai==$(INSPECT_VERSION)

lint-python-client: python-client-tools python-linters inspect-types
	MYPYPATH=client/python/src PYTHONPATH=$(INSPECT_TYPES) \
		$(VENV)/bin/mypy --strict client/python/src docs/examples
	$(VENV)/bin/openapi-spec-validator docs/openapi.yaml
