PACKAGES += microvm-tools
LAST_TESTS += $(if $(shell command -v firecracker >/dev/null && command -v jailer),test-firecracker,skip-firecracker)

LISTEN ?= 127.0.0.1:8642
NATS_LISTEN ?= 127.0.0.1:4222
VMM ?= qemu
REPORT ?= bin/microvm-report.md

.PHONY: microvm-tools microvm-programs test-firecracker skip-firecracker firecracker-fleet bench-microvm report-microvm

microvm-tools:
	scripts/need-debs qemu-system-x86 e2fsprogs debian-archive-keyring

microvm-programs: microvm-tools images
	go build -o bin/kvmhost ./vmimages/internal/kvmhost
	go test -c -o bin/microvm.test ./worker/internal/sandbox/microvm

# $(call with_kvm,KVMHOST_FLAGS) COMMAND runs the command here if Firecracker can
# boot a guest, and else in the emulated KVM host, which fails if Firecracker is missing.
with_kvm = host=(); bin/microvm.test -vmm firecracker -test.run '^TestProbeBoots$$' >/dev/null || \
	{ echo "Firecracker cannot boot a guest here; using the emulated KVM host." >&2; host=(bin/kvmhost -image data $(1)); }; \
	exec "$${host[@]}"

# The suite cannot reach the report from inside the emulated host.
report_firecracker = printf '%-28s %s\n' 'microvm (firecracker)' $(1) | tee -a "$${SANDFLEET_TIER_REPORT:-/dev/null}"

test-firecracker: microvm-programs integration-clients
	@if ($(call with_kvm) bin/microvm.test -vmm firecracker -test.v -test.timeout 90m) && \
	$(CLIENTS)/bin/pytest -q e2e/integrations/on_firecracker.py && \
	$(if $(LONG),($(call with_kvm,-image languages) bin/microvm.test -vmm firecracker -test.v -test.timeout 90m -test.run 'Languages/^(cpp|java)$$'),true); \
	then $(call report_firecracker,'ran and passed'); else $(call report_firecracker,'ran and FAILED'); false; fi

skip-firecracker:
	@$(call report_firecracker,'skipped: firecracker and jailer are not both on PATH')

firecracker-fleet: microvm-programs
	@$(call with_kvm,-forward $(LISTEN) -forward $(NATS_LISTEN)) bin/sandfleet dev \
		--tiers microvm --vmm firecracker --image data --listen $(LISTEN) --nats-listen $(NATS_LISTEN)

bench-microvm: microvm-programs
	@$(if $(filter firecracker,$(VMM)),$(call with_kvm)) bin/microvm.test -vmm $(VMM) -test.run '^$$' -test.bench . -test.benchtime 3x

# ARGS, if given, takes the place of the measures of `make bench`.
report-microvm: microvm-programs build nats-server
	go build -o bin/bench ./loadtest/bench
	@set -o pipefail; export PATH="$(CURDIR)/bin:$$PATH"; \
	($(call with_kvm,$(addprefix -with ,sandfleet bench microvm.test nats-server)) scripts/report-microvm $(ARGS)) | tee $(REPORT)
	@echo "The report is in $(REPORT)."
