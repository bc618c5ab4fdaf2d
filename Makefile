# Each file under mk/ holds the targets of one part. A part joins `make test`,
# `make lint` and `make tools` by adding its target to TESTS, LINTS, and PACKAGES
# for what it installs or TOOLS for what it builds. TESTS run beside the Go tests,
# and LAST_TESTS afterwards, on a quiet machine.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := build
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

TOOLS_DIR ?= $(CURDIR)/.tools
VENV := $(TOOLS_DIR)/venv
TIER_REPORT := /tmp/sandfleet-tiers-$(shell echo $$PPID)
export CGO_ENABLED := 0
export PATH := $(TOOLS_DIR)/bin:$(PATH)

include $(sort $(wildcard mk/*.mk))

.PHONY: build packages tools lint test test-long

build:
	go build -o bin/sandfleet ./cmd/sandfleet

$(VENV)/bin/python:
	python3 -c 'import ensurepip' 2>/dev/null || scripts/need-debs python3-venv
	python3 -m venv $(VENV)

packages: $(PACKAGES)

tools: packages $(TOOLS)

lint: $(LINTS)

# Each run of the conformance suite adds a line to the report, as any user.
test: export SANDFLEET_TIER_REPORT = $(TIER_REPORT)
test: tools
	@install -m 666 /dev/null $(TIER_REPORT)
	@status=0; $(MAKE) test-go & go_tests=$$!; \
	$(MAKE) --keep-going $(TESTS) || status=$$?; wait $$go_tests || status=$$?; \
	$(MAKE) --keep-going $(LAST_TESTS) || status=$$?; \
	printf '\nTiers:\n'; sort -u $(TIER_REPORT); rm $(TIER_REPORT); exit $$status

test-long:
	$(MAKE) test LONG=1
