PACKAGES += integration-clients
TESTS += test-integrations

# Other products' clients get an environment of their own, so that their
# requirements cannot move those of our tools.
CLIENTS := $(TOOLS_DIR)/integrations

.PHONY: integration-clients test-integrations

integration-clients: $(CLIENTS)/requirements.txt $(CLIENTS)/node_modules/.package-lock.json

$(CLIENTS)/requirements.txt: e2e/integrations/requirements.txt
	python3 -m venv $(CLIENTS)
	$(CLIENTS)/bin/pip install --quiet --disable-pip-version-check --no-compile -r $<
	cp $< $@

$(CLIENTS)/node_modules/.package-lock.json: e2e/integrations/package.json
	command -v npm >/dev/null || scripts/need-debs nodejs npm
	install -D -m 644 $< $(CLIENTS)/package.json
	npm install --prefix $(CLIENTS) --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@

test-integrations: build integration-clients
	$(CLIENTS)/bin/pytest -q -rs e2e/integrations
