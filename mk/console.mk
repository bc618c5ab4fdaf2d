PACKAGES += console-tools console-browser
TESTS += test-console
LINTS += lint-console

.PHONY: console console-tools console-browser lint-console test-console

console-tools: console/node_modules/.installed

console/node_modules/.installed: console/package-lock.json
	command -v npm >/dev/null || scripts/need-debs nodejs npm
	cd console && npm ci --include dev --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@

console-browser:
	command -v "$${CHROMIUM:-chromium}" >/dev/null || scripts/need-debs chromium
	scripts/need-debs openssl

# The result is committed, so that `go install` needs no Node.js, and the linter checks that it is current.
console: console-tools
	cd console && npm run --silent format && npm run --silent build

lint-console: console-tools
	cd console && npm run --silent lint

# The playground's snippets are run with the real clients.
test-console: console-tools console-browser python-client-tools typescript-tools build
	cd console && PYTHON=$(VENV)/bin/python npm test --silent -- $(ARGS)
