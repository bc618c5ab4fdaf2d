//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
)

func TestCompilersAndCheckersAreHeldToThePolicy(t *testing.T) {
	t.Parallel()
	fleet := fleettest.Dev(t, "--config", fleettest.PolicyFile(t, tenantBlock("acme", "max_limits {\nmemory_mb = 128\n}")))
	c, cases := connect(t, fleet.URL, client.WithAPIKey("acme-key")), []schema.Case{{}}
	over := schema.Limits{MemoryMB: 129}
	refused(t, failure(c.Run(t.Context(), schema.Request{Language: schema.C, CompileLimits: over})), schema.CodeForbidden)
	refused(t, failure(c.Run(t.Context(), schema.Request{Cases: cases, Checker: &schema.Checker{Code: "1", Limits: over}})), schema.CodeForbidden)
	refused(t, failure(c.Run(t.Context(), schema.Request{Cases: cases, Checker: &schema.Checker{Code: "1", Language: "cobol"}})), schema.CodeInvalidRequest)

	hoard := &schema.Checker{Code: "b'x' * (200 << 20)"}
	if got := expect(t, c, submit(t, c, schema.Request{Cases: cases, Checker: hoard}), schema.StatusCheckerError); got.Cases[0].Checker.Status != schema.StatusMemoryLimit {
		t.Errorf("the checker gave %+v", got.Cases[0].Checker)
	}
	got := expect(t, c, submit(t, c, schema.Request{Language: schema.C, Code: `#include "/dev/zero"`, Cases: cases}), schema.StatusCompileError)
	if got.Compile.Usage.PeakMemoryBytes > 129<<20 || got.Cases[0].Status != schema.StatusSkipped || *got.Passed != 0 {
		t.Errorf("got %+v after %+v", got, got.Compile)
	}
	broken := &schema.Checker{Language: schema.C, Code: "oops"}
	if got := expect(t, c, submit(t, c, schema.Request{Cases: cases, Checker: broken}), schema.StatusCheckerError); !strings.Contains(got.Checker.Stderr, "oops") {
		t.Errorf("the checker's compiler gave %+v", got.Checker)
	}
	expect(t, c, submit(t, c, schema.Request{Cases: cases, Checker: &schema.Checker{Language: schema.C, Code: "int main(int n) { return n != 4; }"}}), schema.StatusOK)
}

func TestARecipeAddsALanguageForTheWholeFleet(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("an ordinary user's recipe copies the whole image")
	}
	const recipe = "\ufeff" + `from = "base"
language "shout" {
  detect  = ["absent", "awk"]
  file    = "main.awk"
  files   = { greeting = "hello" }
  warm    = "tr a-z A-Z <greeting >\"$WARM/word\""
  compile = <<-END
    ! grep oops "$SOURCE" >&2 || exit 1
    sed "s/WORD/$(cat "$WARM/word")/" "$SOURCE" >"$BUILD/main"
  END
  run     = ["$TOOL", "-f", "$BUILD/main"]
}
`
	fleet, file := fleettest.Dev(t), filepath.Join(t.TempDir(), "test-shout.hcl")
	check(t, os.WriteFile(file, []byte(strings.ReplaceAll(recipe, "\n", "\r\n")), 0o600))
	image := func(args ...string) error {
		cmd := exec.Command(fleettest.Binary(t), append([]string{"image"}, args...)...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "SANDFLEET_URL="+fleet.URL), t.Output()
		return cmd.Run()
	}
	hosttest.Need(t, image("build", "base"))
	check(t, image("build", file))
	defer func() { check(t, image("remove", "test-shout")) }()
	check(t, image("push", "test-shout"))

	c := connect(t, fleet.URL)
	req := schema.Request{Image: "test-shout", Language: "shout", Code: `{ print "WORD", $1 }`, Cases: []schema.Case{{Stdin: "you", Expected: new("HELLO you")}}}
	expect(t, c, submit(t, c, req), schema.StatusOK)
	req.Code = "oops"
	expect(t, c, submit(t, c, req), schema.StatusCompileError)
	req.Image = ""
	refused(t, failure(c.Run(t.Context(), req)), schema.CodeInvalidRequest)
}
