package schema

import "time"

// Fleet is the operator's view of workers and queues.
type Fleet struct {
	Workers []WorkerStatus `json:"workers"`
	Tiers   []TierStatus   `json:"tiers"`
}

// WorkerStatus is a live worker's latest report.
type WorkerStatus struct {
	Name     string `json:"name"`
	Version  string `json:"version"`
	Slots    int    `json:"slots"`
	Running  int    `json:"running"`
	Sessions int    `json:"sessions"`
	// Draining is set while it gives up its work: to stop, or if it is Cordoned, on an operator's order.
	Draining bool `json:"draining,omitempty"`
	// Cordoned is set if an operator has told it to take no new job or session.
	Cordoned bool   `json:"cordoned,omitempty"`
	Pools    []Pool `json:"pools"`
	// Catalogue has an entry for each tier on which it runs the catalogue's images.
	Catalogue []CataloguePool `json:"catalogue,omitempty"`
}

// Pool is a worker's supply of sandboxes for one tier and image.
type Pool struct {
	Tier      Tier   `json:"tier"`
	Image     string `json:"image,omitempty"`
	Isolation string `json:"isolation"`
	Warm      int    `json:"warm"`
	// Languages are those that the image can run.
	Languages LanguageSet `json:"languages,omitzero"`
	// Problem says why the pool takes no jobs. It is empty when it does.
	Problem string `json:"problem,omitempty"`
}

// CataloguePool is a worker's supply of sandboxes for all of the catalogue's images on one tier.
type CataloguePool struct {
	Tier      Tier   `json:"tier"`
	Isolation string `json:"isolation"`
	Warm      int    `json:"warm"`
	// Loaded counts the images that are ready for a job or being fetched.
	Loaded int `json:"loaded"`
	// CacheBytes is the disk that the worker's fetched images take, on all of its tiers together.
	CacheBytes int64 `json:"cache_bytes"`
	// Problem is as in Pool.
	Problem string `json:"problem,omitempty"`
}

// TierStatus sums up one tier over the fleet.
type TierStatus struct {
	Tier    Tier  `json:"tier"`
	Workers int   `json:"workers"`
	Slots   int   `json:"slots"`
	Warm    int   `json:"warm"`
	Running int   `json:"running"`
	Backlog int64 `json:"backlog"`
	// OldestJobMS is the age of the oldest job that has not ended.
	OldestJobMS int64 `json:"oldest_job_ms"`
}

// The windows of Activity.
const (
	DefaultActivityWindow = 15 * time.Minute
	MaxActivityWindow     = time.Hour
)

// Activity is the fleet's recent past, as one dispatcher saw it.
type Activity struct {
	StepMS int64 `json:"step_ms"`
	// Points has the oldest first.
	Points []ActivityPoint `json:"points"`
}

// ActivityPoint covers the step that ends At.
type ActivityPoint struct {
	At time.Time `json:"at"`
	// Ended counts results by status.
	Ended map[string]int64 `json:"ended"`
	// The latencies are those of these results, from acceptance on, to within a tenth.
	LatencyP50MS float64 `json:"latency_p50_ms,omitempty"`
	LatencyP95MS float64 `json:"latency_p95_ms,omitempty"`
	LatencyP99MS float64 `json:"latency_p99_ms,omitempty"`
	// The rest are the highest that were seen.
	Backlog  int64 `json:"backlog"`
	Running  int   `json:"running"`
	Sessions int   `json:"sessions"`
}
