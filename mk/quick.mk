# What `make test-quick` runs. It installs nothing, and passes with no root, so a test that lacks something is skipped even in CI.
QUICK_PACKAGES := ./schema ./internal/budget ./internal/config ./internal/filetree ./internal/language ./internal/queue ./internal/snapshot \
	./dispatcher/internal/dockerfile ./dispatcher/internal/httpapi ./dispatcher/internal/policy \
	./worker/internal/egress ./worker/internal/grade ./client ./cmd/sandfleet ./docs
QUICK_SLOW := TestAStreamOfFormat1TakesOverAThousandLanes TestFiveHundredCellsGiveFiveHundredResults \
	TestJobOutlivesTheDispatcherThatTookIt TestLargeFilePassesThroughInBoundedMemory
# These need root, a compiler, matplotlib or an image.
QUICK_DEMANDING := TestFileCallsHaveTheRightsOfTheirUser TestRunAndStatus//(files|compiling) TestImageCommands TestABuildStreamsFailsAndStops
QUICK_FLEETS := TestKilledWorker TestBatchesOverBothTransports TestDevKeepsSessionsAndSnapshotsOverARestart TestAnOperatorSeesAndSteersEveryTenant

any_of = $(subst $() ,|,$(strip $(1)))

.PHONY: test-quick

test-quick: export CI =
test-quick: export SANDFLEET_BIN = $(CURDIR)/bin/sandfleet
test-quick: build
	go test -count=1 -vet=off -short -skip '$(call any_of,$(QUICK_SLOW) $(QUICK_DEMANDING))' $(QUICK_PACKAGES)
	go test -count=1 -vet=off -short -run '^($(call any_of,$(QUICK_FLEETS)))$$' ./e2e
	@printf '%s\n' '' 'LEFT OUT, and run by `make test`:' \
		'  the conformance suite, and the container and microVM tiers' \
		'  root in a sandbox, compilers, plots, and building or importing images' \
		'  the other Go packages, most faults and upgrades, and the slow tests that mk/quick.mk lists' \
		'  the Python and TypeScript clients, the console, the integrations, packaging and Terraform'
