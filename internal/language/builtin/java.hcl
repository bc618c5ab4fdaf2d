language "java" {
  detect  = ["javac"]
  locate  = "real=$(realpath \"$TOOL\"); echo \"$real\"; echo \"$${real%/bin/javac}\""
  file    = "main.java"
  sources = ["*.java", "*.jar"]

  compile = <<-END
    set -- "$BUILD" "$@"
    if [ -e "$WARM/javac.jsa" ]; then
      set -- -XX:SharedArchiveFile="$WARM/javac.jsa" -cp "$WARM" Compile "$@"
    else
      set -- "$KIT/Compile.java" "$@"
    fi
    exec "$BIN/java" -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -XX:ActiveProcessorCount="$CPUS" \
      -Xmx"$HEAP_MB"m -Xms64m -Xss16m -Xlog:disable "$@"
  END

  run = [
    "$BIN/java", "-ea", "-Xss$${STACK_MB}m", "-Xmx$${HEAP_MB}m", "-XX:MaxRAM=$${MEMORY_MB}m", "-XX:InitialRAMPercentage=25",
    "-XX:NewRatio=5", "-XX:ActiveProcessorCount=$CPUS", "-XX:+UseSerialGC", "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError", "-XX:+DisplayVMOutputToStderr", "-Xlog:disable", "@$BUILD/main.args",
  ]

  # A class-data archive of all that compiling a typical program loads.
  warm = <<-END
    "$TOOL" -d "$WARM" Compile.java
    "$BIN/java" -Xshare:off -XX:DumpLoadedClassList=classes -cp "$WARM" Compile out Compile.java
    "$BIN/java" -Xshare:dump -XX:SharedClassListFile=classes -XX:SharedArchiveFile="$WARM/javac.jsa" -Xlog:disable
  END

  out_of_memory {
    with = "3"
    says = "Terminating due to java\\.lang\\.OutOfMemoryError"
  }
}
