GOLANGCI_LINT_VERSION := 2.12.2
PYTHON_LINTERS := ruff==0.17.8 mypy==2.5.0

PACKAGES += host-runtime python-linters
TESTS += test-go
LINTS += lint-go lint-python

.PHONY: host-runtime test-go lint-go lint-python python-linters

# What the process tier's tests run on when they use no image.
host-runtime:
	scripts/need-debs python3-venv python3-pip python3-pandas python3-matplotlib python3-scipy python3-requests curl
	command -v node >/dev/null || scripts/need-debs nodejs

test-go:
	go test -count=1 -vet=off -timeout 15m ./...

# conda-forge's build spares two minutes of compiling.
$(TOOLS_DIR)/bin/golangci-lint:
	if command -v micromamba >/dev/null && micromamba create --quiet --yes --prefix $(TOOLS_DIR)/golangci-lint \
		--override-channels --channel conda-forge golangci-lint=$(GOLANGCI_LINT_VERSION); \
	then install -D $(TOOLS_DIR)/golangci-lint/bin/golangci-lint $@; \
	else GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION); fi

lint-go: $(TOOLS_DIR)/bin/golangci-lint
	go vet ./...
	golangci-lint run

python-linters: $(VENV)/bin/python
	$(VENV)/bin/pip install --quiet --disable-pip-version-check $(PYTHON_LINTERS)

lint-python: python-linters
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy --strict $(addprefix worker/internal/guest/python/,_sandfleet cold standins/IPython)
