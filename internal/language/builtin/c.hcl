language "c" {
  detect  = ["gcc", "cc", "clang"]
  file    = "main.c"
  sources = ["*.c"]

  compile = <<-END
    ! grep -qs '<openssl/' "$@" || libraries='-lssl -lcrypto'
    ! grep -qs '<gmp' "$@" || libraries="$libraries -lgmp"
    exec "$TOOL" -std=gnu17 -O2 -pipe -pthread -iquote . $CFLAGS -o "$BUILD/main" "$@" -lm $libraries $LDFLAGS
  END

  run = ["$BUILD/main"]
}
