UV_VERSION := 0.14.0

QUICK_HARNESSES := openai_agents deepagents
SLOW_HARNESSES := browser harbor

PACKAGES += $(addprefix harness-,$(QUICK_HARNESSES) $(if $(LONG),$(SLOW_HARNESSES)))
TESTS += $(if $(LONG),test-harnesses,test-quick-harnesses)

# Each has an environment of its own, since they pin different releases of E2B's SDK.
HARNESSES := $(QUICK_HARNESSES) $(SLOW_HARNESSES)
HARNESS_DIR := $(TOOLS_DIR)/harnesses

.PHONY: test-harnesses test-quick-harnesses $(HARNESSES:%=test-harness-%) $(HARNESSES:%=harness-%)

test-harnesses: $(HARNESSES:%=test-harness-%)

test-quick-harnesses: $(QUICK_HARNESSES:%=test-harness-%)
	@echo 'SKIPPED, and run by `make test-harnesses`: $(SLOW_HARNESSES)'

$(HARNESSES:%=test-harness-%): test-harness-%: build harness-%
	$(HARNESS_DIR)/$*/bin/pytest -q -rs e2e/harnesses/test_$*.py

$(HARNESSES:%=harness-%): harness-%: $(HARNESS_DIR)/%/installed

# uv fills in seconds what would take pip minutes.
$(HARNESS_DIR)/uv/bin/uv:
	python3 -m venv $(HARNESS_DIR)/uv
	$(HARNESS_DIR)/uv/bin/pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)

$(HARNESS_DIR)/%/installed: e2e/harnesses/requirements/%.txt e2e/harnesses/install | $(HARNESS_DIR)/uv/bin/uv
	e2e/harnesses/install $(HARNESS_DIR) $*
	touch $@

$(HARNESS_DIR)/browser/installed: e2e/harnesses/package.json e2e/harnesses/vite-app/package.json
