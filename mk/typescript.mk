PACKAGES += typescript-tools
TESTS += test-typescript-client
LINTS += lint-typescript-client

TYPESCRIPT := client/typescript

.PHONY: typescript-tools typescript-types test-typescript-client lint-typescript-client

typescript-tools: $(TYPESCRIPT)/node_modules/.installed

$(TYPESCRIPT)/node_modules/.installed: $(TYPESCRIPT)/package-lock.json
	command -v npm >/dev/null || scripts/need-debs nodejs npm
	cd $(TYPESCRIPT) && npm ci --include dev --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@

# The result is committed, and the linter checks that it is current.
typescript-types: typescript-tools
	cd $(TYPESCRIPT) && npm run --silent generate

lint-typescript-client: typescript-tools
	cd $(TYPESCRIPT) && npm run --silent lint

test-typescript-client: typescript-tools host-runtime build
	cd $(TYPESCRIPT) && npm test --silent
