GOLANGCI_LINT_VERSION := v2.15.0
PYTHON_LINTERS := ruff==0.17.8 mypy==2.5.0

TOOLS += host-runtime
TESTS += test-go
LINTS += lint-go lint-python

.PHONY: host-runtime test-go lint-go lint-python python-linters

# What the process tier's tests run on when they use no image.
host-runtime:
	scripts/need-debs python3-venv python3-pip python3-pandas python3-matplotlib python3-scipy python3-requests curl
	command -v node >/dev/null || scripts/need-debs nodejs

test-go:
	go test -count=1 -timeout 15m ./...

$(TOOLS_DIR)/bin/golangci-lint:
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

lint-go: $(TOOLS_DIR)/bin/golangci-lint
	go vet ./...
	golangci-lint run

python-linters: $(VENV)/bin/python
	$(VENV)/bin/pip install --quiet --disable-pip-version-check $(PYTHON_LINTERS)

lint-python: python-linters
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy --strict $(addprefix worker/internal/guest/python/,_sandfleet cold standins/IPython)
