package e2bapi

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	defaultTag = "default"
	// storedLatest is the catalogue's spelling of E2B's tag "latest", which is not the default there.
	storedLatest = "Latest"
	maxTags      = 100
)

// Labels of a template's image.
const (
	buildLabel  = ownPrefix + "build"
	cpusLabel   = ownPrefix + "cpus"
	memoryLabel = ownPrefix + "memory_mb"
	diskLabel   = ownPrefix + "disk_mb"
	// userLabel is the account of the last set_user.
	userLabel = ownPrefix + "user"
	// homeLabel is set if there was no set_workdir, so that each account works in its own home.
	homeLabel = ownPrefix + "at_home"
	// startLabel is the account that runs the start and ready commands, if there are any.
	startLabel = ownPrefix + "start_as"
)

// defaultTemplates are the SDKs' own defaults. Any other template is an image.
var defaultTemplates = []string{"", "base", "code-interpreter-v1"}

// reference is E2B's "name:tag". A template's id is its name.
type reference struct{ name, tag string }

func parseReference(text string) reference {
	name, tag, tagged := strings.Cut(strings.ToLower(strings.TrimSpace(text)), ":")
	if !tagged {
		tag = defaultTag
	}
	return reference{name, tag}
}

func referenceOf(image schema.Image) reference { return parseReference(image.Name) }

// image returns the catalogue's name for it.
func (r reference) image() string {
	switch r.tag {
	case defaultTag:
		return r.name
	case "latest":
		return r.name + ":" + storedLatest
	}
	return r.name + ":" + r.tag
}

func (r reference) isDefault() bool { return slices.Contains(defaultTemplates, r.image()) }

// checkNew refuses what cannot be given to a build.
func (r reference) checkNew() error {
	switch {
	case r.name != "" && r.isDefault():
		return invalid("the template %q stands for the fleet's default image; choose another name, or add a tag", r.name)
	case uuid.Validate(r.tag) == nil:
		return invalid("the tag %q would be taken for the id of a build; choose another", r.tag)
	}
	return schema.CheckImageName(r.image())
}

// withTags returns the template under each of the tags, once.
func withTags(name string, tags []string) (refs []reference, err error) {
	if len(tags) == 0 || len(tags) > maxTags {
		return nil, invalid("give 1 to %d tags, not %d", maxTags, len(tags))
	}
	for _, tag := range tags {
		ref := parseReference(name + ":" + strings.TrimSpace(tag))
		if err := ref.checkNew(); err != nil {
			return nil, err
		}
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs, nil
}

func tagsOf(refs []reference) (tags []string) {
	for _, ref := range refs {
		tags = append(tags, ref.tag)
	}
	return tags
}

func noTemplate(text string) error {
	return schema.Errorf(schema.CodeNotFound, "the template %.140q was not found; build it, or check its name and tag", text)
}

// findTemplate takes a name, perhaps with a tag or the id of a build, or any image's own name.
func findTemplate(ctx context.Context, images door.Images, text string) (schema.Image, error) {
	ref := parseReference(text)
	if ref.isDefault() {
		return images.GetImage(ctx, "")
	}
	image, err := images.GetImage(ctx, ref.image())
	if !wire.HasCode(err, schema.CodeNotFound) {
		return image, err
	}
	if text != ref.image() {
		if image, err := images.GetImage(ctx, text); err == nil && image.Labels[buildLabel] == "" {
			return image, nil
		}
	}
	if uuid.Validate(ref.tag) == nil {
		tagged, err := imagesOf(ctx, images, ref.name)
		if i := slices.IndexFunc(tagged, func(image schema.Image) bool { return buildID(image) == ref.tag }); i >= 0 {
			return tagged[i], nil
		} else if err != nil {
			return schema.Image{}, err
		}
	}
	return schema.Image{}, noTemplate(text)
}

// imagesOf returns an image for each of a template's tags, or else an error.
func imagesOf(ctx context.Context, images door.Images, name string) ([]schema.Image, error) {
	all, err := images.ListImages(ctx)
	all = slices.DeleteFunc(all, func(image schema.Image) bool { return referenceOf(image).name != name })
	if err == nil && len(all) == 0 {
		err = noTemplate(name)
	}
	return all, err
}

// buildID makes one up for an image that came by another door.
func buildID(image schema.Image) string {
	if id, err := uuid.Parse(image.Labels[buildLabel]); err == nil {
		return id.String()
	}
	return uuid.NewSHA1(uuid.Nil, []byte(cmp.Or(image.Digest, image.Name))).String()
}

// limitsOf returns what a template's sandboxes get unless they ask, and zero for the fleet's default.
func limitsOf(image schema.Image, most schema.Limits) schema.Limits {
	number := func(label string) int64 {
		n, _ := strconv.ParseInt(image.Labels[label], 10, 64) // A missing label is zero.
		return max(n, 0)
	}
	return within(schema.Limits{CPUs: float64(number(cpusLabel)), MemoryMB: number(memoryLabel), DiskMB: number(diskLabel)}, most)
}

func within(asked, most schema.Limits) schema.Limits {
	return schema.Limits{
		CPUs:     min(asked.CPUs, cmp.Or(most.CPUs, asked.CPUs)),
		MemoryMB: min(asked.MemoryMB, cmp.Or(most.MemoryMB, asked.MemoryMB)),
		DiskMB:   min(asked.DiskMB, cmp.Or(most.DiskMB, asked.DiskMB)),
	}
}
