package schema

import (
	"cmp"
	"regexp"
	"strings"
	"time"
)

// MaxDockerfileBytes bounds a Dockerfile, heredocs included.
const MaxDockerfileBytes = 1 << 20

// ImageScope says whose an image is. Where a name has several, the first of these wins.
type ImageScope string

// The scopes.
const (
	// ScopeTenant is the caller's own, which no other tenant sees.
	ScopeTenant ImageScope = "tenant"
	// ScopeFleet is for every tenant.
	ScopeFleet ImageScope = "fleet"
	// ScopeWorker is not in the catalogue: only the workers that were started with it have it.
	ScopeWorker ImageScope = "worker"
)

// Image describes what a name stands for.
type Image struct {
	Name string `json:"name"`
	// Digest covers the files and the settings. It is empty for a ScopeWorker image
	// that no live worker has, or on which the workers differ.
	Digest    string      `json:"digest"`
	Scope     ImageScope  `json:"scope"`
	Languages LanguageSet `json:"languages,omitzero"`
	// WorkDir is where sessions start, if not in the home folder.
	WorkDir string `json:"work_dir,omitempty"`
	// SizeBytes is that of its layers, uncompressed. Images share their layers.
	SizeBytes int64 `json:"size_bytes,omitempty"`
	// Source says how it was made.
	Source string `json:"source,omitempty"`
	// Warm is set if Python programs are forked from an interpreter that has started
	// already. That runs the image's code ahead of any job, so it takes an operator's image.
	Warm      bool              `json:"warm,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	CreatedAt time.Time         `json:"created_at,omitzero"`
	// Steps is set only in the answer to a build.
	Steps []BuildStep `json:"steps,omitzero"`
	// Tenant is the owner of a ScopeTenant image.
	Tenant string `json:"tenant,omitempty"`
}

// BuildLog is what the latest build or import of a name printed.
type BuildLog struct {
	Name   string `json:"name"`
	Tenant string `json:"tenant,omitempty"`
	// Status is StatusOK with a Digest, or StatusError with an Error.
	Status    Status    `json:"status"`
	Digest    string    `json:"digest,omitempty"`
	Error     string    `json:"error,omitempty"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at"`
	Log       string    `json:"log"`
	// Truncated is set if Log is only the end.
	Truncated bool `json:"truncated,omitempty"`
}

// BuildStep is an instruction that changes files: RUN, COPY, ADD or WORKDIR.
type BuildStep struct {
	Line        int     `json:"line"`
	Instruction string  `json:"instruction"`
	Cached      bool    `json:"cached"`
	WallMS      float64 `json:"wall_ms"`
}

// Layer describes an uploaded tar, which an image or a build can then use.
type Layer struct {
	// Digest is the SHA-256 of the uncompressed tar.
	Digest    string `json:"digest"`
	SizeBytes int64  `json:"size_bytes"`
}

// ImageRequest makes an image and gives it a name, which until then stands for
// what it did before. Set one of Dockerfile, Snapshot, Registry, Image and Config.
type ImageRequest struct {
	Name string `json:"name"`

	Dockerfile string `json:"dockerfile,omitempty"`
	// Snapshot is the id of a snapshot, whose files become a layer over its image.
	Snapshot string `json:"snapshot,omitempty"`
	// Registry is a reference to import, such as python:3.12-slim. It takes an operator.
	Registry string `json:"registry,omitempty"`
	// Image names an image that is to have this name too.
	Image string `json:"image,omitempty"`
	// Config is an OCI configuration whose layers have been uploaded.
	Config []byte `json:"config_base64,omitempty"`

	// Tier is where a build runs and where the image is stored. It runs on every tier.
	Tier Tier `json:"tier,omitempty"`
	// Preload lists the modules that a Warm image imports ahead of jobs. If it is
	// nil, those are whichever of numpy, pandas and matplotlib the image has.
	Preload []string `json:"preload,omitzero"`
	// Labels belong to the name, and do not change the digest.
	Labels map[string]string `json:"labels,omitempty"`

	// The rest is for a Dockerfile. COPY sees the Context layers, lowest first,
	// and over them those of Files that a .dockerignore among them does not name.
	Context   []string          `json:"context,omitempty"`
	Files     []InputFile       `json:"files,omitempty"`
	BuildArgs map[string]string `json:"build_args,omitempty"`
	// Target names the stage that becomes the image. The default is the last.
	Target  string `json:"target,omitempty"`
	NoCache bool   `json:"no_cache,omitempty"`
	// Network and Limits are those of each step.
	Network string `json:"network,omitempty"`
	Limits  Limits `json:"limits,omitzero"`
}

// ParseImageRequest decodes and validates a request for an image.
func ParseImageRequest(data []byte) (ImageRequest, error) { return parse(data, ImageRequest.Validate) }

// Validate returns an *Error for the request's first fault.
func (r ImageRequest) Validate() error {
	return cmp.Or(first(
		checkNewName(r.Name),
		r.checkSource(),
		checkPlacement(r.Tier, r.Image, r.Network),
		checkText("snapshot", r.Snapshot, maxNameBytes),
		checkText("registry", r.Registry, maxPathBytes),
		checkText("target", r.Target, maxNameBytes),
		checkCount("preload", "preload", len(r.Preload)),
		checkLabels(r.Labels),
		checkLayers(r.Context),
		checkFilesAt("files", r.Files, ""),
		checkVariables("build_args", r.BuildArgs),
	), r.Limits.Validate())
}

type given struct {
	field string
	set   bool
}

func setFields(fields ...given) (names []string) {
	for _, f := range fields {
		if f.set {
			names = append(names, f.field)
		}
	}
	return names
}

func (r ImageRequest) checkSource() *Error {
	sources := setFields(given{"dockerfile", r.Dockerfile != ""}, given{"snapshot", r.Snapshot != ""},
		given{"registry", r.Registry != ""}, given{"image", r.Image != ""}, given{"config_base64", len(r.Config) > 0})
	ofBuilds := setFields(given{"context", len(r.Context) > 0}, given{"files", len(r.Files) > 0}, given{"build_args", len(r.BuildArgs) > 0},
		given{"target", r.Target != ""}, given{"no_cache", r.NoCache}, given{"network", r.Network != ""}, given{"limits", r.Limits != Limits{}})
	switch {
	case len(sources) == 0:
		return invalid("dockerfile", "is missing or empty; give it, or one of snapshot, registry, image and config_base64")
	case len(sources) > 1:
		return invalid(sources[1], "is set along with %s; keep one of them", sources[0])
	case r.Dockerfile == "" && len(ofBuilds) > 0:
		return invalid(ofBuilds[0], "applies only to a dockerfile; remove it")
	case r.Image != "" && r.Preload != nil:
		return invalid("preload", "would make another image; remove it, or build one FROM %s", r.Image)
	case len(r.Dockerfile) > MaxDockerfileBytes:
		return invalid("dockerfile", "is %d bytes long, over %d; move what its heredocs hold into files", len(r.Dockerfile), MaxDockerfileBytes)
	}
	return nil
}

var (
	newNamePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*(:[A-Za-z0-9_][A-Za-z0-9._-]*)?$`)
	digestPattern  = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
)

// ImageName returns a name as the catalogue has it, where the tag "latest" is no tag.
func ImageName(name string) string { return strings.TrimSuffix(name, ":latest") }

// CheckImageName returns an *Error for a name that the catalogue cannot have.
func CheckImageName(name string) error { return first(checkNewName(name)) }

func checkNewName(name string) *Error {
	switch {
	case len(name) > maxNameBytes || !newNamePattern.MatchString(name):
		return invalid("name", "is %s; use at most %d lower-case letters, digits and ._/-, and perhaps a :tag, as in tasks/django:v2", quote(name), maxNameBytes)
	case ImageName(name) == "host" || ImageName(name) == "scratch":
		return invalid("name", "is %s, which has a meaning of its own; choose another", quote(name))
	}
	return nil
}

// CheckDigest returns an *Error, about field, for text that is no digest of a layer.
func CheckDigest(field, digest string) error { return first(checkDigest(field, digest)) }

func checkDigest(field, digest string) *Error {
	if digestPattern.MatchString(digest) {
		return nil
	}
	return invalid(field, "is %s; a digest is sha256: and 64 lower-case hex digits", quote(digest))
}

func checkLayers(digests []string) *Error {
	err := checkCount("context", "context", len(digests))
	for i := 0; i < len(digests) && err == nil; i++ {
		err = checkDigest(index("context", i), digests[i])
	}
	return err
}
