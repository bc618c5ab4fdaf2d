package main

import "os"

// ballast is never touched, so it takes no memory itself. A worker keeps only a few MiB alive,
// and without it would collect its garbage after every few dozen jobs.
var ballast []byte

// collectLessOften lets 16 MiB more garbage gather, unless the operator has set the collector.
func collectLessOften() {
	if ballast == nil && os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, 16<<20)
	}
}
