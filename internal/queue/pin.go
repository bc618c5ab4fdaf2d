package queue

// Pin names an image in the store, whatever has become of its name.
type Pin struct {
	// Owner is the tenant in whose scope it lies, or imagestore.Fleet.
	Owner  string `json:"owner"`
	Digest string `json:"digest"`
	// Trusted is set if an operator made it. Only then may its code run ahead of a job.
	Trusted bool `json:"trusted,omitempty"`
}

// Set reports whether the pin names an image.
func (p Pin) Set() bool { return p.Digest != "" }

// Mark is short, for a worker to list the images that it has. Two images that share
// one only mislead the choice of a worker.
func (p Pin) Mark() string { return digest(p.Owner, p.Digest)[:8] }
