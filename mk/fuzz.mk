# `make fuzz` runs each kind for FUZZ_SECONDS, which its targets share, on FUZZ_CORES.
# An input that fails is written to the package's testdata/fuzz. Commit it with
# the fix: `go test` runs those and the seeds.
FUZZ_KINDS ?= proxy frames manifests requests
FUZZ_SECONDS ?= 600
FUZZ_CORES ?= 1

FUZZ_proxy := ./worker/internal/egress
FUZZ_frames := ./worker/internal/agentproto ./worker/internal/agentclient
FUZZ_manifests := ./internal/snapshot ./internal/imagestore
FUZZ_requests := ./schema ./internal/wire ./internal/bulk
FUZZ_others := ./internal/queue ./dispatcher/internal/e2bapi ./worker/internal/engine ./worker/internal/proc

.PHONY: fuzz

fuzz: $(addprefix fuzz-,$(FUZZ_KINDS))

# Go would spend up to a minute on shrinking each input that it keeps.
fuzz-%:
	@$(if $(FUZZ_$*),,$(error there is no kind $*; choose from proxy, frames, manifests, requests and others))
	@targets=($$(grep -Ho '^func Fuzz\w*' $(addsuffix /*_test.go,$(FUZZ_$*)) | sed 's|/[^/]*:func |:|')); \
	for target in "$${targets[@]}"; do \
		echo "$$target"; \
		go test -vet=off -run '^$$' -fuzz "^$${target#*:}\$$" -parallel $(FUZZ_CORES) -fuzzminimizetime 20x \
			-fuzztime $$(($(FUZZ_SECONDS) * 1000 / $${#targets[@]}))ms "$${target%:*}"; \
	done
