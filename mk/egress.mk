TOOLS += egress-tools

.PHONY: egress-tools

# The clients that the conformance suite runs on the host's own interpreters.
egress-tools:
	scripts/need-debs curl python3-pip python3-requests
