package e2bapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// A build has no metadata, so these headers say what a sandbox's metadata says.
const (
	tierHeader    = "Sandfleet-Tier"
	networkHeader = "Sandfleet-Network"
)

const longestWait = time.Hour

func tierOf(r *http.Request) schema.Tier { return schema.Tier(r.Header.Get(tierHeader)) }

// order is what the caller says of a build before it sends the files and the steps.
type order struct {
	Name     string   `json:"name"`
	Alias    string   `json:"alias,omitempty"`
	Tags     []string `json:"tags"`
	CPUs     int32    `json:"cpuCount"`
	MemoryMB int64    `json:"memoryMB"`
	DiskMB   int64    `json:"minFreeDiskMb"`
}

func (o order) limits() schema.Limits {
	return schema.Limits{CPUs: float64(o.CPUs), MemoryMB: o.MemoryMB, DiskMB: o.DiskMB}
}

func orderBuild(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	var o order
	if err := cmp.Or(doorhttp.ReadForeignJSON(r, &o), tenant.CheckBuilds()); err != nil {
		return err
	}
	text := cmp.Or(o.Name, o.Alias)
	ref := parseReference(text)
	if strings.Contains(text, ":") || len(o.Tags) == 0 {
		o.Tags = append([]string{ref.tag}, o.Tags...)
	}
	refs, err := withTags(ref.name, o.Tags)
	if err = cmp.Or(err, o.limits().Validate()); err != nil {
		return err
	}
	if o.Name, o.Alias, o.Tags = ref.name, "", tagsOf(refs); o.DiskMB <= schema.DefaultDiskLimits().DiskMB {
		o.DiskMB = 0
	}
	id := uuid.NewString()
	if err := putNote(r.Context(), tenant, recordKey(id), record{Order: o, Status: statusWaiting}); err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, http.StatusAccepted, map[string]any{
		"templateID": o.Name, "buildID": id, "public": false, "names": []string{o.Name}, "aliases": []string{o.Name}, "tags": o.Tags,
	})
}

func (s *server) startBuild(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	var def definition
	if err := cmp.Or(doorhttp.ReadForeignJSON(r, &def), tenant.CheckBuilds()); err != nil {
		return err
	}
	id := r.PathValue("build")
	rec, err := findRecord(r.Context(), tenant, r.PathValue("id"), id)
	if err != nil {
		return err
	}
	if rec.Status != statusWaiting {
		return invalid("the build has been started already; ask for another")
	}
	ctx, done, err := s.builds.admit(r.Context(), tenant.Name())
	if err != nil {
		return err
	}
	log := &journal{notes: tenant, id: id, record: rec}
	if err := log.open(ctx); err != nil {
		done()
		return err
	}
	req := schema.ImageRequest{Tier: tierOf(r), Network: cmp.Or(r.Header.Get(networkHeader), tenant.E2BNetwork()), Labels: map[string]string{buildLabel: id}}
	go func() {
		defer done()
		err := log.keep(ctx, func(ctx context.Context) *reason {
			return build(ctx, &recipe{tenant: tenant, req: req}, rec.Order, def, log)
		})
		if err != nil {
			s.log.Warn("could not record the end of a template's build", "build", id, "error", err)
		}
	}()
	w.WriteHeader(http.StatusAccepted)
	return nil
}

// build returns nil once every tag points at the new image.
func build(ctx context.Context, r *recipe, o order, def definition, log *journal) *reason {
	refs, err := withTags(o.Name, o.Tags)
	if err != nil {
		return &reason{Message: err.Error()}
	}
	r.req.Name, r.req.Limits = refs[0].image(), within(o.limits(), r.tenant.MaxLimits())
	for label, value := range map[string]int64{cpusLabel: int64(o.CPUs), memoryLabel: o.MemoryMB, diskLabel: o.DiskMB} {
		if value > 0 {
			r.req.Labels[label] = strconv.FormatInt(value, 10)
		}
	}
	if err := r.translate(ctx, def); err != nil {
		return failure(ctx, r.from, err)
	}
	r.warn(o, def, log)
	progress := &progress{origins: r.origins, steps: len(def.Steps), log: log}
	image, err := createInTurn(ctx, r.tenant, r.req, progress)
	if err == nil {
		err = tag(ctx, r.tenant, r.req.Tier, image, refs[1:])
	}
	if err == nil {
		log.say(levelInfo, fmt.Sprintf("Built %s (%s)", o.Name, image.Digest))
		return nil
	}
	at, err := r.blame(err)
	if wire.HasCode(err, schema.CodeBuildFailed) && r.req.Network == "" && strings.HasPrefix(at.title, "RUN") {
		log.say(levelWarn, "The build had no network. If it needs one, name a profile in the header "+networkHeader+", with the SDK's option for API headers, or have the operator set the tenant's e2b_network.")
	}
	return failure(ctx, at, err)
}

// createInTurn waits for room in the fleet, as nobody is there to try again.
func createInTurn(ctx context.Context, images door.Images, req schema.ImageRequest, p *progress) (schema.Image, error) {
	for began, first := time.Now(), true; ; first = false {
		image, err := images.CreateImage(ctx, req, p.take)
		if p.flush(); !wire.HasCode(err, schema.CodeQueueFull) || time.Since(began) > longestWait {
			return image, err
		}
		if first {
			p.log.say(levelInfo, "Waiting for room: "+wire.Refusal(err).Message)
		}
		select {
		case <-time.After(max(wire.Refusal(err).RetryAfter, time.Second)):
		case <-ctx.Done():
			return image, ctx.Err()
		}
	}
}

// warn names what the template asks for and will not get.
func (r *recipe) warn(o order, def definition, log *journal) {
	if r.req.Limits != o.limits() {
		log.say(levelWarn, "The template asks for more CPUs, memory or disk than the tenant's max_limits allow, and gets those ceilings.")
	}
	if def.Credentials != nil {
		log.say(levelWarn, "The registry's credentials are not used. A private image must be imported by the operator.")
	}
	if _, exact := userFor(r.account); !exact {
		log.say(levelWarn, fmt.Sprintf("A sandbox's commands and files are those of user or root, so they will not be those of %s.", r.account))
	}
}

func failure(ctx context.Context, at origin, err error) *reason {
	message := err.Error()
	if refusal, ok := errors.AsType[*schema.Error](err); ok {
		message = strings.TrimSpace(refusal.Message + "\n" + refusal.Output)
	}
	if ctx.Err() != nil {
		return &reason{Message: context.Cause(ctx).Error()}
	}
	if at.step != "" {
		message = at.title + ": " + message
	}
	return &reason{Message: strings.ToValidUTF8(message[:min(len(message), 16<<10)], ""), Step: at.step}
}
