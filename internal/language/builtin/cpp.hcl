language "cpp" {
  detect  = ["g++", "c++", "clang++"]
  file    = "main.cpp"
  sources = ["*.cpp", "*.cc", "*.cxx"]

  # C++17 comes first: its headers take a third of the time, and C++20 breaks some older programs.
  # GCC takes a precompiled header only where the program itself includes it first, and only if
  # the flags and macros so far would not have changed it. The lean one is for a program that
  # cannot be naming anything of <future> or <filesystem>, which cost each compile a fifth.
  compile = <<-END
    lean=$WARM/lean
    if [ -n "$CXXFLAGS" ] || grep -qsiE 'openssl|gmp|future|promise|async|launch|packaged_task|filesystem|##|%:|\\$|include *[^ <]' "$@"; then
      lean=$WARM
      ! grep -qs '<openssl/' "$@" || libraries='-lssl -lcrypto'
      ! grep -qs '<gmp' "$@" || libraries="$libraries -lgmpxx -lgmp"
    fi
    [ ! -e "$WARM/mold" ] || libraries="$libraries -fuse-ld=mold -Wl,--no-fork,--thread-count=1"
    set -- -O2 -pipe -pthread -iquote . $CXXFLAGS -o "$BUILD/main" "$@" $libraries $LDFLAGS
    "$TOOL" -std=gnu++17 -isystem "$lean" "$@" 2>"$BUILD.said" || exec "$TOOL" -std=gnu++20 -isystem "$WARM" "$@"
    [ ! -s "$BUILD.said" ] || cat "$BUILD.said" >&2
  END

  run = ["$BUILD/main"]

  warm = <<-END
    precompile() {
      mkdir -p "$1/bits/stdc++.h.gch"
      echo '#include_next <bits/stdc++.h>' >"$1/bits/stdc++.h"
      printf "$3#include <bits/stdc++.h>\n" >all.h
      "$TOOL" -std=gnu++$2 -O2 -pthread -x c++-header all.h -o "$1/bits/stdc++.h.gch/$2"
    }
    precompile "$WARM" 20 & later=$!
    cd "$(mktemp -d -p .)"
    precompile "$WARM" 17
    precompile "$WARM/lean" 17 '#define _GLIBCXX_FUTURE\n#define _GLIBCXX_FILESYSTEM\n'
    wait $later
    if echo 'int main() {}' | "$TOOL" -x c++ - -fuse-ld=mold; then touch "$WARM/mold"; fi
  END

  out_of_memory {
    with = "SIGABRT"
    says = "^terminate called after throwing an instance of 'std::bad_alloc'$"
  }
}
