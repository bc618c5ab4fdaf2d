//go:build linux

package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

// registryWith serves, on loopback, an image that has one file. It returns the host and the reference.
func registryWith(t *testing.T, name, content string) (host, reference string) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	image, err := crane.Image(map[string][]byte{name: []byte(content)})
	check(t, err)
	config, err := image.ConfigFile()
	check(t, err)
	config.OS, config.Architecture = "linux", runtime.GOARCH
	image, err = mutate.ConfigFile(image, config)
	check(t, err)
	host = server.Listener.Addr().String()
	check(t, crane.Push(image, host+"/files:v1"))
	return host, host + "/files:v1"
}

func TestBuildUnderAPolicy(t *testing.T) {
	if testing.Short() {
		t.Skip("-short builds on one fleet, which has no policy")
	}
	t.Parallel()
	listed, listedImage := registryWith(t, "pulled", "listed\n")
	unlisted, unlistedImage := registryWith(t, "pulled", "imported\n")
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "fetched") }))
	defer site.Close()
	const builds = "allow_builds = true\nallow_root = true\n"
	fleet := buildFleet(t, "--config", fleettest.PolicyFile(t,
		fmt.Sprintf("registries = [%q]\nnetwork \"site\" {\nallow = [%q]\n}\n", listed, site.Listener.Addr())+
			fmt.Sprintf("operator \"op\" {\napi_key_sha256 = [%q]\n}\n", fleettest.KeyHash("op-key"))+
			tenantBlock("a", builds+"networks = [\"site\"]\nmax_running = 1\nmax_limits {\nmemory_mb = 100\n}")+
			tenantBlock("b", builds)+tenantBlock("rootless", "allow_builds = true")))
	as := func(name string) *client.Client { return connect(t, fleet.URL, client.WithAPIKey(name+"-key")) }
	a, b := as("a"), as("b")
	own := func(text string) schema.ImageRequest { return schema.ImageRequest{Name: "own", Dockerfile: text} }

	t.Run("RootAndLimits", func(t *testing.T) {
		buildFails(t, as("rootless"), own("FROM base\nRUN true"), schema.CodeForbidden, 0, "allow_root")
		buildFails(t, a, own(`FROM base`+"\n"+`RUN python3 -c "b'x' * (200 << 20)"`), schema.CodeBuildFailed, 2, "limits.memory_mb, which is 100")
	})
	t.Run("Network", func(t *testing.T) {
		req := own(fmt.Sprintf("FROM base\nRUN python3 -c \"import urllib.request as u; u.urlretrieve('%s', '/page')\"", site.URL))
		buildFails(t, a, req, schema.CodeBuildFailed, 2, "exit code 1")
		req.Network = "site"
		buildFails(t, b, req, schema.CodeForbidden, 0, "networks")
		buildOK(t, a, req)
		imagePrints(t, a, "own", "cat /page; env | grep -ci proxy", "fetched\n0\n")
		// The cached step is not another network's, and neither it nor the image is another tenant's.
		req.Network = ""
		buildFails(t, a, req, schema.CodeBuildFailed, 2, "exit code 1")
		buildFails(t, b, req, schema.CodeBuildFailed, 2, "exit code 1")
		buildFails(t, b, own("FROM own"), schema.CodeInvalidRequest, 1, "no image")
	})
	t.Run("Registries", func(t *testing.T) {
		buildFails(t, a, own("FROM "+unlistedImage), schema.CodeInvalidRequest, 1, unlisted)
		imported := schema.ImageRequest{Name: "imported", Registry: unlistedImage}
		buildFails(t, a, imported, schema.CodeForbidden, 0, "operator")
		if image, _ := buildOK(t, as("op"), imported); image.Scope != schema.ScopeFleet || !strings.Contains(image.Source, unlistedImage) {
			t.Errorf("the operator imported %+v", image)
		}
		req := own("FROM " + listedImage + " AS pulled\nCOPY --from=imported /pulled /second\nFROM base\nCOPY --from=pulled --chmod=644 /pulled /second /got/")
		first, _ := buildOK(t, a, req)
		imagePrints(t, a, "own", "cat /got/*", "listed\nimported\n")
		if again, steps := buildOK(t, a, req); again.Digest != first.Digest || steps != "cc" {
			t.Errorf("a second build gave %s with the steps %s, after %s", again.Digest, steps, first.Digest)
		}
	})
	t.Run("LogsAndOperators", func(t *testing.T) {
		op, ctx := as("op"), t.Context()
		req := schema.ImageRequest{Name: "team/logged", Dockerfile: "FROM base\nRUN echo $((6 * 7))"}
		buildOK(t, a, req)
		if log := must(op.BuildLog(ctx, req.Name))(t); log.Tenant != "a" || log.Status != schema.StatusOK || !strings.Contains(log.Log, "42\n") {
			t.Errorf("got %+v", log)
		}
		for _, c := range []*client.Client{b, b.For("a")} {
			_, err := c.BuildLog(ctx, req.Name)
			refused(t, err, schema.CodeNotFound)
			refused(t, c.DeleteImage(ctx, req.Name), schema.CodeNotFound)
		}
		buildOK(t, b, req)
		req.Dockerfile += " && false"
		buildFails(t, b, req, schema.CodeBuildFailed, 2, "exit code 1")
		if log := must(b.BuildLog(ctx, req.Name))(t); log.Status != schema.StatusError || !strings.Contains(log.Error, "exit code 1") || !strings.Contains(log.Log, "42\n") {
			t.Errorf("got %+v", log)
		}
		refused(t, op.DeleteImage(ctx, req.Name), schema.CodeConflict)
		check(t, op.For("a").DeleteImage(ctx, req.Name))
		left := slices.DeleteFunc(must(op.Images(ctx))(t), func(image schema.Image) bool { return image.Name != req.Name })
		if len(left) != 1 || left[0].Tenant != "b" {
			t.Errorf("the operator sees %+v", left)
		}
	})
}
