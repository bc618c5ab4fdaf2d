# Each file under mk/ holds the targets of one part. A part joins `make test`,
# `make lint` and `make tools` by adding its target to TESTS, LINTS or TOOLS.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := build
.NOTPARALLEL:

TOOLS_DIR ?= $(CURDIR)/.tools
VENV := $(TOOLS_DIR)/venv
export CGO_ENABLED := 0
export PATH := $(TOOLS_DIR)/bin:$(PATH)

include $(sort $(wildcard mk/*.mk))

.PHONY: build tools lint test

build:
	go build -o bin/sandfleet ./cmd/sandfleet

$(VENV)/bin/python:
	python3 -m venv $(VENV)

tools: $(TOOLS)

lint: $(LINTS)

test: tools $(TESTS)
