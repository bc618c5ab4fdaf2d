language "cpp" {
  detect  = ["g++", "c++", "clang++"]
  file    = "main.cpp"
  sources = ["*.cpp", "*.cc", "*.cxx"]

  # C++17 comes first: its headers take a third of the time, and C++20 breaks some older programs.
  # GCC takes a precompiled header only where the program itself includes it first,
  # and only if the flags and macros so far would not have changed it.
  compile = <<-END
    if grep -qs -e '<openssl/' -e '<gmp' "$@"; then
      ! grep -qs '<openssl/' "$@" || libraries='-lssl -lcrypto'
      ! grep -qs '<gmp' "$@" || libraries="$libraries -lgmpxx -lgmp"
    fi
    [ ! -e "$WARM/mold" ] || libraries="$libraries -fuse-ld=mold -Wl,--no-fork,--thread-count=1"
    set -- -O2 -pipe -pthread -I. -isystem "$WARM" $CXXFLAGS -o "$BUILD/main" "$@" $libraries $LDFLAGS
    "$TOOL" -std=gnu++17 "$@" 2>"$BUILD.said" || exec "$TOOL" -std=gnu++20 "$@"
    [ ! -s "$BUILD.said" ] || cat "$BUILD.said" >&2
  END

  run = ["$BUILD/main"]

  warm = <<-END
    mkdir -p "$WARM/bits/stdc++.h.gch"
    echo '#include_next <bits/stdc++.h>' >"$WARM/bits/stdc++.h"
    echo '#include <bits/stdc++.h>' >all.h
    for year in 17 20; do
      "$TOOL" -std=gnu++$year -O2 -pthread -x c++-header all.h -o "$WARM/bits/stdc++.h.gch/$year"
    done
    if echo 'int main() {}' | "$TOOL" -x c++ - -fuse-ld=mold; then touch "$WARM/mold"; fi
  END

  out_of_memory {
    with = "SIGABRT"
    says = "^terminate called after throwing an instance of 'std::bad_alloc'$"
  }
}
