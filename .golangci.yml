version: "2"

run:
  build-tags: [deploy]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, unconvert]
  exclusions:
    presets: [std-error-handling]
  settings:
    depguard:
      rules:
        schema:
          files: ["**/schema/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/go-json-experiment/json/jsontext, github.com/sandfleet/sandfleet/internal/bulk]
        dispatcher:
          files: ["**/dispatcher/**", "!$test"]
          deny:
            - pkg: github.com/sandfleet/sandfleet/worker
              desc: dispatchers and workers meet only in NATS
        worker:
          files: ["**/worker/**", "!$test"]
          deny:
            - pkg: github.com/sandfleet/sandfleet/dispatcher
              desc: dispatchers and workers meet only in NATS
        below-the-queue:
          files: ["**/worker/internal/**", "**/dispatcher/internal/*api/**", "!$test"]
          deny:
            - pkg: github.com/sandfleet/sandfleet/internal/queue
              desc: tiers only build walls, and front doors only translate
        doors:
          files: ["**/dispatcher/internal/**", "!$test"]
          deny:
            - pkg: github.com/sandfleet/sandfleet/dispatcher/internal/httpapi
              desc: doors do not know each other; what they share is in door
            - pkg: github.com/sandfleet/sandfleet/dispatcher/internal/natsapi
              desc: doors do not know each other; what they share is in door
            - pkg: github.com/sandfleet/sandfleet/dispatcher/internal/e2bapi
              desc: doors do not know each other; what they share is in door
            - pkg: github.com/sandfleet/sandfleet/dispatcher/internal/mcpapi
              desc: doors do not know each other; what they share is in door
            - pkg: github.com/sandfleet/sandfleet/dispatcher/internal/portapi
              desc: doors do not know each other; what they share is in door
            - pkg: github.com/sandfleet/sandfleet/dispatcher/internal/fusionapi
              desc: doors do not know each other; what they share is in door
        tiers:
          files: ["**/worker/internal/sandbox/**", "!$test"]
          deny:
            - pkg: github.com/sandfleet/sandfleet/worker/internal/sandbox/process
              desc: tiers do not know each other
            - pkg: github.com/sandfleet/sandfleet/worker/internal/sandbox/container$
              desc: tiers do not know each other
            - pkg: github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm$
              desc: tiers do not know each other
        host-side:
          files: ["**/worker/internal/engine/**", "**/worker/internal/agentclient/**", "!$test"]
          deny:
            - pkg: github.com/sandfleet/sandfleet/worker/internal/agent$
              desc: the host knows an agent only through agentproto
        jetstream:
          files: ["$all", "!**/internal/queue/**", "!$test"]
          deny:
            - pkg: github.com/nats-io/nats.go/jetstream
              desc: only the queue knows streams and consumers
        loadtest:
          files: ["**/loadtest/**", "!$test"]
          deny:
            - pkg: github.com/sandfleet/sandfleet/dispatcher
              desc: the harness sees a fleet only through the client
            - pkg: github.com/sandfleet/sandfleet/worker
              desc: the harness sees a fleet only through the client
            - pkg: github.com/sandfleet/sandfleet/internal/queue
              desc: the harness sees a fleet only through the client

formatters:
  enable: [gofmt]
