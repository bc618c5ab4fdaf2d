package e2bapi

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/schema"
)

type tagsRequest struct {
	// Target is for assigning, and Name for removing.
	Target string   `json:"target"`
	Name   string   `json:"name"`
	Tags   []string `json:"tags"`
}

type tagInfo struct {
	Tag       string    `json:"tag"`
	BuildID   string    `json:"buildID"`
	CreatedAt time.Time `json:"createdAt"`
}

func listTags(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	images, err := imagesOf(r.Context(), tenant, parseReference(r.PathValue("id")).name)
	if err != nil {
		return err
	}
	var tags []tagInfo
	for _, image := range images {
		tags = append(tags, tagInfo{referenceOf(image).tag, buildID(image), image.CreatedAt})
	}
	return doorhttp.WriteJSON(w, http.StatusOK, tags)
}

func assignTags(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	var call tagsRequest
	if err := doorhttp.ReadForeignJSON(r, &call); err != nil {
		return err
	}
	refs, err := withTags(parseReference(call.Target).name, call.Tags)
	if err != nil {
		return err
	}
	image, err := findTemplate(r.Context(), tenant, call.Target)
	if err == nil {
		err = tag(r.Context(), tenant, tierOf(r), image, refs)
	}
	if err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, http.StatusCreated, map[string]any{"buildID": buildID(image), "tags": tagsOf(refs)})
}

func tag(ctx context.Context, images door.Images, tier schema.Tier, image schema.Image, refs []reference) error {
	for _, ref := range refs {
		if ref.image() == image.Name {
			continue
		}
		if _, err := images.CreateImage(ctx, schema.ImageRequest{Name: ref.image(), Image: image.Name, Tier: tier, Labels: image.Labels}, nil); err != nil {
			return err
		}
	}
	return nil
}

// removeTags passes over a tag that the template does not have.
func removeTags(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	var call tagsRequest
	if err := doorhttp.ReadForeignJSON(r, &call); err != nil {
		return err
	}
	name := parseReference(call.Name).name
	refs, err := withTags(name, call.Tags)
	switch {
	case err != nil:
		return err
	case strings.Contains(call.Name, ":"):
		return invalid("the name %.140q has a tag; give the tags apart from it", call.Name)
	case slices.Contains(tagsOf(refs), defaultTag):
		return invalid("the tag %q cannot be removed; assign it to another build, or delete the template", defaultTag)
	}
	images, err := imagesOf(r.Context(), tenant, name)
	if err != nil {
		return err
	}
	return deleteImages(w, r, tenant, slices.DeleteFunc(images, func(image schema.Image) bool { return !slices.Contains(refs, referenceOf(image)) }))
}
