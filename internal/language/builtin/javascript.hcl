language "javascript" {
  detect = ["node", "nodejs"]
  file   = "main.js"

  run = [
    "$TOOL", "--require", "/run/sandfleet/python/node/start.js",
    "--max-heap-size=$HEAP_MB", "--stack-size=$${STACK_MB}000", "$SOURCE",
  ]

  out_of_memory {
    with = "SIGABRT"
    says = "^FATAL ERROR: .* out of memory$"
  }
}
