CONTAINERD_VERSION := v2.4.2
RUNC_VERSION := v1.5.3

TOOLS += containerd

.PHONY: containerd

containerd: $(TOOLS_DIR)/bin/containerd $(TOOLS_DIR)/bin/runc $(TOOLS_DIR)/bin/runsc

# Without cgo, like Sandfleet itself, so that the two share compiled packages.
$(TOOLS_DIR)/bin/containerd:
	GOBIN=$(TOOLS_DIR)/bin go install -tags no_btrfs,no_devmapper,no_zfs,no_cri \
		$(foreach program,containerd-shim-runc-v2 ctr containerd,github.com/containerd/containerd/v2/cmd/$(program)@$(CONTAINERD_VERSION))

$(TOOLS_DIR)/bin/runc:
	scripts/need-debs gcc libc6-dev libseccomp-dev pkg-config
	GOBIN=$(TOOLS_DIR)/bin CGO_ENABLED=1 go install -tags seccomp github.com/opencontainers/runc@$(RUNC_VERSION)

$(TOOLS_DIR)/bin/runsc:
	scripts/need-debs debian-archive-keyring
	scripts/get-runsc $@
