language "rust" {
  detect = ["rustc"]
  locate = "root=$(\"$TOOL\" --print sysroot); echo \"$root/bin/rustc\"; echo \"$root\""
  file   = "main.rs"
  env    = { RUST_MIN_STACK = "$${STACK_MB}000000" }

  # Overflow panics, as in a program that was built with no flags.
  compile = <<-END
    case " $RUSTFLAGS" in *" --edition"*) ;; *) edition=--edition=2021 ;; esac
    exec "$TOOL" $edition --crate-name main -O -C overflow-checks=on -C strip=debuginfo -C codegen-units="$CPUS" $RUSTFLAGS -o "$BUILD/main" "$SOURCE"
  END

  run = ["$BUILD/main"]

  out_of_memory {
    with = "SIGABRT"
    says = "^memory allocation of \\d+ bytes failed$"
  }
}
