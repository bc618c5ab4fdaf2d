PACKAGES += deploy-tools
TESTS += test-terraform test-install

.PHONY: deploy-tools test-terraform test-install dist

deploy-tools:
	scripts/need-debs shellcheck systemd jq openssl curl git
	terraform/test/install-tools $(TOOLS_DIR)

test-terraform: deploy-tools nats-server seaweedfs
	terraform/test/check $(TOOLS_DIR)
	CLOUD_INIT_SCHEMA=$(TOOLS_DIR)/cloud-init-schema.json go test -count=1 -tags deploy ./terraform/test

test-install:
	go test -count=1 -tags deploy ./packaging

# VERSION defaults to `git describe`, and PLATFORMS to all four.
dist:
	GOFLAGS="$${GOFLAGS:-} -trimpath" packaging/dist dist
