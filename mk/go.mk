GOLANGCI_LINT_VERSION := 2.12.2
PYTHON_LINTERS := ruff==0.17.8 mypy==2.5.0

PACKAGES += host-runtime python-linters
LINTS += lint-go lint-python
LAST_TESTS += test-go-quiet

# The client's test of peak memory, which needs a machine with nothing else to do.
QUIET_TEST := ^TestLargeFilePassesThroughInBoundedMemory$$

.PHONY: host-runtime test-go test-go-quiet lint-go lint-python python-linters proto

# What the process tier's tests run on when they use no image, and the one program of an image without Python.
host-runtime:
	scripts/need-debs python3-venv python3-pip python3-pandas python3-matplotlib python3-scipy python3-requests curl \
		sudo e2fsprogs default-jdk-headless busybox-static g++ esbuild ruby php-cli lua5.4 r-base-core python3-pytest
	command -v rustc >/dev/null || scripts/need-debs rustc
	command -v node >/dev/null || scripts/need-debs nodejs

# A build with cgo has a loader, which an image must not steer. Compiling all again is slow.
test-go:
	go test -count=1 -vet=off $(if $(LONG),-timeout 120m,-short -timeout 25m) -skip '$(QUIET_TEST)' ./...
	$(if $(LONG),CGO_ENABLED=1 go test -count=1 -vet=off ./worker/internal/sandbox/process -run TestCachedImages/Preloads)

test-go-quiet:
	go test -count=1 -vet=off -run '$(QUIET_TEST)' ./client

# conda-forge's build spares two minutes of compiling.
$(TOOLS_DIR)/bin/golangci-lint:
	if command -v micromamba >/dev/null && micromamba create --quiet --yes --prefix $(TOOLS_DIR)/golangci-lint \
		--override-channels --channel conda-forge golangci-lint=$(GOLANGCI_LINT_VERSION); \
	then install -D $(TOOLS_DIR)/golangci-lint/bin/golangci-lint $@; \
	else GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION); fi

# A cached finding keeps its checkout's path, and loses its nolint mark once that checkout is gone.
lint-go: export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/lint-cache
lint-go: $(TOOLS_DIR)/bin/golangci-lint
	go vet ./...
	golangci-lint run

python-linters: $(VENV)/bin/python
	$(VENV)/bin/pip install --quiet --disable-pip-version-check $(PYTHON_LINTERS)

lint-python: python-linters
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy --strict $(addprefix worker/internal/forkserver/python/,_sandfleet cold standins/IPython)

# The result is committed, so that `go install` needs no protoc.
proto:
	scripts/need-debs protobuf-compiler
	GOBIN=$(TOOLS_DIR)/bin go install google.golang.org/protobuf/cmd/protoc-gen-go
	cd worker/internal/agentproto && protoc --go_out=. --go_opt=paths=source_relative agent.proto
