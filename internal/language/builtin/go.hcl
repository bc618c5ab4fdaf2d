language "go" {
  detect  = ["go"]
  locate  = "root=$(\"$TOOL\" env GOROOT); echo \"$root/bin/go\"; echo \"$root\""
  file    = "main.go"
  sources = ["*.go"]
  env     = { GOMAXPROCS = "$CPUS", GOMEMLIMIT = "$${HEAP_MB}MiB", CGO_ENABLED = "0" }

  compile = ". \"$KIT/build.sh\""
  run     = ["$BUILD/main"]

  warm = <<-END
    export GOCACHE="$WARM" GOTOOLCHAIN=local
    "$TOOL" build std
    if [ -d /usr/share/gocode/src/github.com/stretchr/testify ]; then
      GO111MODULE=off GOPATH=/usr/share/gocode "$TOOL" build github.com/stretchr/testify/assert github.com/stretchr/testify/require
    fi
    ln -sf /tmp/.go-trimmed "$WARM/trim.txt"
  END

  out_of_memory {
    with = "2"
    says = "^fatal error: (runtime: )?out of memory"
  }
}
