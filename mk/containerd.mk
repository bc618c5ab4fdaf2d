CONTAINERD_VERSION := v2.4.2
RUNC_VERSION := v1.5.3

# Debian 13's CRIU stands in for 4.2, and the tests name what it cannot do.
TOOLS += containerd $(if $(shell command -v criu),,$(TOOLS_DIR)/bin/criu)

.PHONY: containerd

containerd: $(TOOLS_DIR)/bin/containerd $(TOOLS_DIR)/bin/runc $(TOOLS_DIR)/bin/runsc

# Without cgo, like Sandfleet itself, so that the two share compiled packages.
$(TOOLS_DIR)/bin/containerd:
	GOBIN=$(TOOLS_DIR)/bin go install -tags no_btrfs,no_devmapper,no_zfs,no_cri \
		$(foreach program,containerd-shim-runc-v2 ctr containerd,github.com/containerd/containerd/v2/cmd/$(program)@$(CONTAINERD_VERSION))

$(TOOLS_DIR)/bin/runc:
	scripts/need-debs gcc libc6-dev libseccomp-dev pkg-config
	GOBIN=$(TOOLS_DIR)/bin CGO_ENABLED=1 go install -tags seccomp github.com/opencontainers/runc@$(RUNC_VERSION)

$(TOOLS_DIR)/bin/runsc $(TOOLS_DIR)/bin/criu: scripts/get-debian-13
	scripts/need-debs debian-archive-keyring
	scripts/get-debian-13 $@
