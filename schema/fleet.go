package schema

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
	Draining bool   `json:"draining,omitempty"`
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
