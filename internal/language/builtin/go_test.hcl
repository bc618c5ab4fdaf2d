language "go_test" {
  like    = "go"
  detect  = ["go"]
  locate  = "root=$(\"$TOOL\" env GOROOT); echo \"$root/bin/go\"; echo \"$root\""
  file    = "main_test.go"
  sources = ["*.go"]
  env     = { GOMAXPROCS = "$CPUS", GOMEMLIMIT = "$${HEAP_MB}MiB", CGO_ENABLED = "0" }

  compile = "set -- test \"$@\"; . \"$KIT/build.sh\""
  # It ends with the line that `go test` would add.
  run = ["/bin/sh", "-c", "\"$0\" -test.paniconexit0 \"$@\" && printf 'ok  \\tcommand-line-arguments\\n'", "$BUILD/main"]

  out_of_memory {
    with = "2"
    says = "^fatal error: (runtime: )?out of memory"
  }
}
