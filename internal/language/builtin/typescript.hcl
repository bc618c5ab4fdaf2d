# Types are removed and not checked, as under tsx.
language "typescript" {
  detect = ["esbuild"]
  file   = "main.ts"

  # A script is tried first, since it can require() a package. Top-level await needs a module.
  compile = <<-END
    bundle() {
      NODE_PATH="$NODE_PATH:/usr/local/lib/node_modules:/usr/share/nodejs" "$TOOL" "$SOURCE" --bundle --platform=node --target=node18 \
        --sourcemap=inline --sources-content=false --log-level=error --log-override:empty-import-meta=error "$@"
    }
    bundle --format=cjs --packages=external --outfile="$BUILD/main.js" 2>/dev/null && echo '{}' >"$BUILD/package.json" && exit
    echo '{"type": "module"}' >"$BUILD/package.json"
    bundle --format=esm --outfile="$BUILD/main.js" \
      --banner:js='import {createRequire as __createRequire} from "module"; const require = __createRequire(import.meta.url);'
  END

  run = [
    "node", "--require", "/run/sandfleet/python/node/start.js", "--enable-source-maps",
    "--max-heap-size=$HEAP_MB", "--stack-size=$${STACK_MB}000", "$BUILD/main.js",
  ]

  out_of_memory {
    with = "SIGABRT"
    says = "^FATAL ERROR: .* out of memory$"
  }
}
