PACKAGES += python-client-tools
TESTS += test-python-client
LINTS += lint-python-client

PYTHON_CLIENT_PINS := httpx==0.29.0 pytest==9.2.0 opentelemetry-api==1.46.2 openapi-spec-validator==0.9.0

.PHONY: python-client-tools test-python-client lint-python-client

python-client-tools: $(VENV)/bin/python host-runtime
	scripts/need-debs git
	$(VENV)/bin/pip install --quiet --disable-pip-version-check $(PYTHON_CLIENT_PINS)

test-python-client: python-client-tools build
	$(VENV)/bin/pytest -q client/python

lint-python-client: python-client-tools python-linters
	MYPYPATH=client/python/src $(VENV)/bin/mypy --strict client/python/src docs/examples
	$(VENV)/bin/openapi-spec-validator docs/openapi.yaml
