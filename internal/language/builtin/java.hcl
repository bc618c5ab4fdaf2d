language "java" {
  detect  = ["javac"]
  locate  = "real=$(realpath \"$TOOL\"); echo \"$real\"; echo \"$${real%/bin/javac}\""
  file    = "main.java"
  sources = ["*.java", "*.jar"]

  compile = <<-END
    if [ -p /tmp/.javac-arguments ]; then
      printf '%s\0' "$BUILD" "$@" >/tmp/.javac-arguments
      read -r code </tmp/.javac-exit
      [ ! -s /tmp/.javac-said ] || cat /tmp/.javac-said >&2
      exit "$code"
    fi
    set -- "$BUILD" "$@"
    . "$KIT/javac.sh"
  END

  standby = <<-END
    mkfifo /tmp/.javac-exit /tmp/.javac-arguments
    set +e
    cat /tmp/.javac-arguments | . "$KIT/javac.sh" >/tmp/.javac-said 2>&1
    echo $? >/tmp/.javac-exit
  END

  run = [
    "$BIN/java", "-ea", "-Xss$${STACK_MB}m", "-Xmx$${HEAP_MB}m", "-XX:MaxRAM=$${MEMORY_MB}m", "-XX:InitialRAMPercentage=25",
    "-XX:NewRatio=5", "-XX:ActiveProcessorCount=$CPUS", "-XX:+UseSerialGC", "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError", "-XX:+DisplayVMOutputToStderr", "-Xlog:disable", "@$BUILD/main.args",
  ]

  # A class-data archive of all that compiling a typical program loads.
  warm = <<-END
    "$TOOL" -d "$WARM" Compile.java
    printf '%s\0' out Compile.java >arguments
    "$BIN/java" -Xshare:off -XX:DumpLoadedClassList=classes -cp "$WARM" Compile <arguments
    "$BIN/java" -Xshare:dump -XX:SharedClassListFile=classes -XX:SharedArchiveFile="$WARM/javac.jsa" -Xlog:disable
  END

  out_of_memory {
    with = "3"
    says = "Terminating due to java\\.lang\\.OutOfMemoryError"
  }
}
