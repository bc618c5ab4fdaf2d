language "cpp" {
  detect  = ["g++", "c++", "clang++"]
  file    = "main.cpp"
  sources = ["*.cpp", "*.cc", "*.cxx"]

  # GCC takes the precompiled header only where the program itself includes it
  # first, and only if the flags and macros so far would not have changed it.
  compile = <<-END
    ! grep -qs '<openssl/' "$@" || libraries='-lssl -lcrypto'
    ! grep -qs '<gmp' "$@" || libraries="$libraries -lgmpxx -lgmp"
    exec "$TOOL" -std=gnu++20 -O2 -pipe -pthread -I. -isystem "$WARM" $CXXFLAGS -o "$BUILD/main" "$@" $libraries $LDFLAGS
  END

  run = ["$BUILD/main"]

  warm = <<-END
    mkdir "$WARM/bits"
    echo '#include_next <bits/stdc++.h>' >"$WARM/bits/stdc++.h"
    echo '#include <bits/stdc++.h>' >all.h
    "$TOOL" -std=gnu++20 -O2 -pthread -x c++-header all.h -o "$WARM/bits/stdc++.h.gch"
  END

  out_of_memory {
    with = "SIGABRT"
    says = "^terminate called after throwing an instance of 'std::bad_alloc'$"
  }
}
