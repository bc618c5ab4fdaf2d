LAST_TESTS += test-drill

.PHONY: nats-server bench

# The stock server, at the version that go.mod pins.
nats-server:
	go build -o $(TOOLS_DIR)/bin/nats-server github.com/nats-io/nats-server/v2

# ARGS names measures and flags; `make bench ARGS=--help` lists them.
bench: build nats-server
	scripts/need-debs bubblewrap docker-registry python3-pandas python3-matplotlib python3-scipy
	go build -o bin/bench ./loadtest/bench
	bin/bench $(ARGS)

.PHONY: drill test-drill

# ARGS names faults and flags; `make drill ARGS=--help` lists them.
drill: build nats-server
	scripts/need-debs iproute2 nftables
	go build -o bin/drill ./loadtest/drill
	bin/drill $(ARGS)
	$(if $(ARGS),,bin/drill --sessions 200)

test-drill:
	$(MAKE) drill ARGS=--short
