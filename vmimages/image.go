// Package vmimages builds, imports and stores the images that sandboxes run.
// One image serves every tier.
package vmimages

import "github.com/sandfleet/sandfleet/schema"

// Image is an installed image.
type Image struct {
	Name string
	// Digest identifies the content and the manifest, as "sha256:" and hex. It
	// keys whatever a tier derives from the image.
	Digest string
	// ID is the digest of the OCI configuration, which covers the files alone.
	ID string
	// Source says where the image came from.
	Source   string
	Manifest Manifest
	// KeepsOwners says that Layers have the image's own owners, modes and file
	// capabilities. It takes a store that belongs to root, and a record of format 2.
	KeepsOwners bool
}

// Manifest is what Sandfleet needs to know beyond the OCI image.
type Manifest struct {
	// Languages gives the absolute path of each interpreter and compiler in the image.
	// It may be empty.
	Languages map[schema.Language]string `json:"languages"`
	// Preload lists the modules that the data template imports.
	Preload []string `json:"preload,omitempty"`
	// Env holds the image's own NAME=value settings.
	Env []string `json:"env,omitempty"`
	// WorkDir is the image's WORKDIR, unless that is the root.
	WorkDir string `json:"work_dir,omitempty"`
	// Definitions are the languages that the image's labels define.
	Definitions map[schema.Language]Language `json:"definitions,omitempty"`
}
