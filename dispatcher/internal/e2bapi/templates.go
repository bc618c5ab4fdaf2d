package e2bapi

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// buildInfo describes a build that some tag points at. No other is kept.
type buildInfo struct {
	ID          string    `json:"buildID"`
	Status      string    `json:"status"`
	Tags        []string  `json:"tags"`
	CPUs        int       `json:"cpuCount"`
	MemoryMB    int64     `json:"memoryMB"`
	DiskMB      int64     `json:"diskSizeMB"`
	EnvdVersion string    `json:"envdVersion"`
	CreatedAt   time.Time `json:"createdAt"`
	UpdatedAt   time.Time `json:"updatedAt"`
}

// templateInfo has the fields of both of E2B's descriptions of a template.
type templateInfo struct {
	buildInfo
	Template     string     `json:"templateID"`
	Names        []string   `json:"names"`
	Aliases      []string   `json:"aliases"`
	Public       bool       `json:"public"`
	IsDefault    bool       `json:"isDefault"`
	BuildStatus  string     `json:"buildStatus"`
	BuildCount   int        `json:"buildCount"`
	DefaultBuild *buildInfo `json:"defaultBuild,omitempty"`
	// The fleet does not record these three. They must be present.
	SpawnCount    int        `json:"spawnCount"`
	LastSpawnedAt *time.Time `json:"lastSpawnedAt"`
	CreatedBy     *string    `json:"createdBy"`
}

// describeBuilds takes the images of one template, and puts the newest build first.
func describeBuilds(images []schema.Image, most schema.Limits) []buildInfo {
	builds := map[string]buildInfo{}
	for _, image := range slices.SortedStableFunc(slices.Values(images), func(a, b schema.Image) int { return a.CreatedAt.Compare(b.CreatedAt) }) {
		build, seen := builds[buildID(image)]
		if !seen {
			limits := limitsOf(image, most).Or(within(schema.DefaultDiskLimits(), most))
			build = buildInfo{
				ID: buildID(image), Status: statusReady, EnvdVersion: envdVersion, CreatedAt: image.CreatedAt,
				CPUs: int(math.Ceil(limits.CPUs)), MemoryMB: limits.MemoryMB, DiskMB: limits.DiskMB,
			}
		}
		build.Tags, build.UpdatedAt = append(build.Tags, referenceOf(image).tag), image.CreatedAt
		builds[build.ID] = build
	}
	return slices.SortedFunc(maps.Values(builds), func(a, b buildInfo) int { return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(a.ID, b.ID)) })
}

func describeTemplate(images []schema.Image, most schema.Limits) templateInfo {
	name, builds := referenceOf(images[0]).name, describeBuilds(images, most)
	info := templateInfo{
		buildInfo: builds[0], Template: name, Names: []string{name}, Aliases: []string{name},
		Public: !slices.ContainsFunc(images, isOwn), BuildStatus: statusReady, BuildCount: len(builds),
	}
	if i := slices.IndexFunc(builds, func(b buildInfo) bool { return slices.Contains(b.Tags, defaultTag) }); i >= 0 {
		info.buildInfo, info.DefaultBuild = builds[i], &builds[i]
	}
	info.CreatedAt, info.UpdatedAt = builds[len(builds)-1].CreatedAt, builds[0].UpdatedAt
	return info
}

func isOwn(image schema.Image) bool { return image.Scope == schema.ScopeTenant }

func getTemplate(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	images, err := imagesOf(r.Context(), tenant, parseReference(r.PathValue("id")).name)
	if err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, http.StatusOK, describeTemplate(images, tenant.MaxLimits()))
}

// findAlias knows a name by any of its tags, unless it is given one.
func findAlias(w http.ResponseWriter, r *http.Request, tenant door.Tenant, text string) (err error) {
	ref, images := parseReference(text), make([]schema.Image, 1)
	switch {
	case ref.isDefault():
	case strings.Contains(text, ":"):
		images[0], err = findTemplate(r.Context(), tenant, text)
	default:
		images, err = imagesOf(r.Context(), tenant, ref.name)
	}
	if err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, http.StatusOK, map[string]any{"templateID": ref.name, "public": !slices.ContainsFunc(images, isOwn)})
}

func listTemplates(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	images, err := tenant.ListImages(r.Context())
	if err != nil {
		return err
	}
	byName := map[string][]schema.Image{}
	for _, image := range images {
		name := referenceOf(image).name
		byName[name] = append(byName[name], image)
	}
	return writePage(w, r, slices.Collect(maps.Keys(byName)), func(name string) templateInfo { return describeTemplate(byName[name], tenant.MaxLimits()) })
}

func listBuilds(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	images, err := imagesOf(r.Context(), tenant, parseReference(r.PathValue("id")).name)
	if err != nil {
		return err
	}
	wanted := func(parameter string, values ...string) bool {
		asked := strings.Join(r.URL.Query()[parameter], ",")
		return asked == "" || slices.ContainsFunc(strings.Split(asked, ","), func(one string) bool { return slices.Contains(values, one) })
	}
	byAge := map[string]buildInfo{}
	for _, build := range describeBuilds(images, tenant.MaxLimits()) {
		if wanted("statuses", build.Status) && wanted("tags", build.Tags...) {
			byAge[strconv.FormatInt(math.MaxInt64-max(build.CreatedAt.UnixMicro(), 0), 10)+build.ID] = build
		}
	}
	return writePage(w, r, slices.Collect(maps.Keys(byAge)), func(key string) buildInfo { return byAge[key] })
}

// writePage answers in the order of the keys, which are also the pages' tokens.
func writePage[T any](w http.ResponseWriter, r *http.Request, keys []string, item func(key string) T) error {
	query := r.URL.Query()
	limit, err := parseLimit(query)
	if err != nil {
		return err
	}
	after := query.Get("nextToken")
	keys = slices.DeleteFunc(keys, func(key string) bool { return key <= after })
	if slices.Sort(keys); len(keys) > limit {
		keys = keys[:limit]
		w.Header().Set("X-Next-Token", keys[limit-1])
	}
	page := []T{}
	for _, key := range keys {
		page = append(page, item(key))
	}
	return doorhttp.WriteJSON(w, http.StatusOK, page)
}

// deleteTemplate deletes every tag, unless it is given one.
func deleteTemplate(w http.ResponseWriter, r *http.Request, tenant door.Tenant) (err error) {
	text := r.PathValue("id")
	ref, images := parseReference(text), make([]schema.Image, 1)
	switch {
	case ref.isDefault():
		err = invalid("the template %q stands for the fleet's default image, and cannot be deleted", ref.name)
	case strings.Contains(text, ":"):
		images[0], err = findTemplate(r.Context(), tenant, text)
	default:
		images, err = imagesOf(r.Context(), tenant, ref.name)
	}
	if wire.HasCode(err, schema.CodeNotFound) {
		return deleteSnapshot(w, r, tenant, err)
	} else if err != nil {
		return err
	}
	return deleteImages(w, r, tenant, images)
}

// deleteImages leaves the fleet's images alone where the tenant has some of its own among them.
func deleteImages(w http.ResponseWriter, r *http.Request, tenant door.Tenant, images []schema.Image) error {
	if slices.ContainsFunc(images, isOwn) {
		images = slices.DeleteFunc(images, func(image schema.Image) bool { return !isOwn(image) })
	}
	for _, image := range images {
		if err := tenant.DeleteImage(r.Context(), image.Name); err != nil {
			return err
		}
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
