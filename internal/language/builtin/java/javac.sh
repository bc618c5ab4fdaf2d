# Becomes Compile.java, with the arguments "$@".
if [ -e "$WARM/javac.jsa" ]; then
	set -- -XX:SharedArchiveFile="$WARM/javac.jsa" -cp "$WARM" Compile "$@"
else
	set -- "$KIT/Compile.java" "$@"
fi
exec "$BIN/java" -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -XX:ActiveProcessorCount="$CPUS" \
	-Xmx"$HEAP_MB"m -Xms64m -Xss16m -Xlog:disable "$@"
