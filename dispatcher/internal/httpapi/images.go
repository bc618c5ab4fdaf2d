package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const imagesPath, archiveSuffix = "/v1/images/", "/archive"

// keepImageName makes one segment of a name whose slashes are not escaped. A plain
// /archive at the end is the route's, so a name that ends so must escape that slash.
func keepImageName(r *http.Request) {
	if !strings.HasPrefix(r.URL.Path, imagesPath) {
		return
	}
	name, suffix := r.URL.Path[len(imagesPath):], ""
	if strings.HasSuffix(name, archiveSuffix) && strings.HasSuffix(r.URL.EscapedPath(), archiveSuffix) {
		name, suffix = strings.TrimSuffix(name, archiveSuffix), archiveSuffix
	}
	u := *r.URL
	u.RawPath = imagesPath + wire.Segment(name) + suffix
	r.URL = &u
}

func createImage(c *call) error {
	if err := c.tenant.CheckBuilds(); err != nil {
		return err
	}
	req, err := parseBody(c, inPlace[schema.ImageRequest])
	if err = cmp.Or(err, req.Validate()); err != nil {
		return err
	}
	if c.wantsEvents() {
		s := c.openStream(c.ctx())
		defer s.close()
		image, err := c.tenant.CreateImage(c.ctx(), req, s.emit)
		return s.finish(image, err)
	}
	image, err := c.tenant.CreateImage(c.ctx(), req, nil)
	if err == nil {
		c.w.Header().Set("Location", imagesPath+url.PathEscape(image.Name))
	}
	return c.answer(http.StatusCreated, image, err)
}

func listImages(c *call) error {
	images, err := c.tenant.ListImages(c.ctx())
	return c.answer(http.StatusOK, wire.ImageList{Images: append([]schema.Image{}, images...)}, err)
}

func getImage(c *call) error {
	image, err := c.tenant.GetImage(c.ctx(), c.r.PathValue("name"))
	return c.answer(http.StatusOK, image, err)
}

func deleteImage(c *call) error {
	return c.done(c.tenant.DeleteImage(c.ctx(), c.r.PathValue("name")))
}

func exportImage(c *call) error {
	name, out := c.r.PathValue("name"), &download{w: c.w, mime: "application/x-tar"}
	if c.r.Method != http.MethodHead {
		return out.end(c, c.tenant.ExportImage(c.ctx(), name, out))
	}
	err := c.tenant.CheckBuilds()
	if err == nil {
		_, err = c.tenant.GetImage(c.ctx(), name)
	}
	return out.end(c, err)
}

func buildLog(c *call) error {
	log, err := c.tenant.BuildLog(c.ctx(), c.r.PathValue("name"))
	return c.answer(http.StatusOK, log, err)
}
