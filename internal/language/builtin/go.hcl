language "go" {
  detect  = ["go"]
  locate  = "root=$(\"$TOOL\" env GOROOT); echo \"$root/bin/go\"; echo \"$root\""
  file    = "main.go"
  sources = ["*.go"]
  env     = { GOMAXPROCS = "$CPUS", GOMEMLIMIT = "$${HEAP_MB}MiB", CGO_ENABLED = "0" }

  # For one file and the commonest packages, the compiler and the linker alone take half as long
  # as `go build`. That has the last word on whatever they refuse.
  compile = <<-END
    if [ $# = 1 ] && [ ! -e go.mod ] && (
      cd "$WARM" && export GOGC=off &&
        tool/compile -p main -complete -dwarf=false -importcfg compile.cfg -pack -o "$BUILD.a" "$OLDPWD/$1" &&
        tool/link -s -w -buildmode=exe -importcfg link.cfg -o "$BUILD/main" "$BUILD.a"
    ) >/dev/null 2>&1; then exit; fi
    . "$KIT/build.sh"
  END

  run = ["$BUILD/main"]

  warm = <<-END
    export GOCACHE="$WARM" GOTOOLCHAIN=local
    list() { "$TOOL" list -export -f '{{if .Export}}packagefile {{.ImportPath}}={{.Export}}{{end}}' "$@" >list; sed "s|=$WARM/|=|" list; }
    set -- bufio bytes container/... context crypto/md5 crypto/sha256 encoding/base64 encoding/binary encoding/csv encoding/hex \
      encoding/json errors fmt hash/... io/... log math/... os reflect regexp sort strconv strings sync/... testing time unicode/...
    list -deps "$@" $("$TOOL" list std | grep -x -e cmp -e iter -e maps -e slices) >"$WARM/link.cfg"
    grep -v -e '^packagefile [^=]*internal' -e '^packagefile vendor' "$WARM/link.cfg" >"$WARM/compile.cfg"
    ln -s "$("$TOOL" env GOTOOLDIR)" "$WARM/tool"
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
