package loadtest

import "time"

// Options describes a load test. Each field is the flag of the same name, which
// docs/loadtest.md explains, and a zero field takes that flag's default.
type Options struct {
	// URL is the fleet's. The key comes from the environment, as for any client.
	URL string

	// What to send.
	Corpora   []string
	Workloads []string
	Tiers     []string
	Every     int
	Slow      float64

	// When to send it.
	Concurrency int
	Rate        float64
	Poisson     bool
	Ramp        time.Duration
	Burst       int
	BurstEvery  time.Duration
	Jobs        int
	Duration    time.Duration
	Timeout     time.Duration

	// Thresholds.
	MaxWrong, MaxLost, MaxRefused string
	MaxLatency                    []string
	MinThroughput                 float64

	// JSON replaces the text report. HTML is the path of a page to write.
	JSON bool
	HTML string
}
