//go:build linux

package e2e

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"testing"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
)

const operatorBlock = "operator \"ann\" {\napi_key_sha256 = [\"%s\"]\n}\n"

func withOperator(t *testing.T, tenants string) string {
	return fleettest.PolicyFile(t, tenants+fmt.Sprintf(operatorBlock, fleettest.KeyHash("ann-key")))
}

// emptyWorker has no image installed.
func emptyWorker(t *testing.T, bus string, args ...string) *fleettest.Process {
	t.Helper()
	p := fleettest.Start(t, []string{"SANDFLEET_IMAGE_STORE=" + t.TempDir()}, append([]string{"worker", "--nats", bus, "--drain-timeout", "10s"}, args...)...)
	logged(t, p, "taking jobs")
	return p
}

// pushWord makes an image of busybox and the file /word.
func pushWord(t *testing.T, c *client.Client, name, word string) schema.Image {
	t.Helper()
	image, err := fleettest.PushLayers(t, c, schema.ImageRequest{Name: name}, fleettest.BusyboxLayer(t), fleettest.Layer(t, map[string]string{"word": word}))
	check(t, err)
	return image
}

func readWord(image string) schema.Request {
	return schema.Request{Image: image, Command: []string{"/bin/busybox", "cat", "/word"}}
}

func expectWord(t *testing.T, run func(context.Context, schema.Request) (schema.Result, error), req schema.Request, word string) schema.Result {
	t.Helper()
	result, err := run(t.Context(), req)
	if err != nil || result.Stdout != word {
		t.Fatalf("got %+v and %v, want %q", result, err, word)
	}
	return result
}

// replaceUnderLoad checks that each job ran once, and on the build that it was pinned to.
func replaceUnderLoad(t *testing.T, c *client.Client, req schema.Request, versions, callers int, replace func(word string) schema.Image) {
	t.Helper()
	var mu sync.Mutex
	words, ran := map[string]string{replace("v0").Digest: "v0"}, map[[2]string]int{}
	load, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for range callers {
		running.Go(func() {
			for load.Err() == nil {
				result, err := c.Run(context.WithoutCancel(load), req)
				if err != nil || result.Status != schema.StatusOK || result.Attempt != 1 {
					t.Errorf("a job gave %+v and %v", result, err)
					return
				}
				mu.Lock()
				ran[[2]string{result.ImageDigest, result.Stdout}]++
				mu.Unlock()
			}
		})
	}
	for n := range versions {
		word := fmt.Sprint("v", n)
		if n > 0 {
			words[replace(word).Digest] = word
		}
		// A job that is accepted after the answer has the new build.
		expectWord(t, c.Run, req, word)
	}
	stop()
	running.Wait()
	for run, count := range ran {
		if words[run[0]] != run[1] {
			t.Errorf("%d jobs that were pinned to %q printed %q", count, words[run[0]], run[1])
		}
	}
	t.Log(ran)
}

func TestReplacingAnImageUnderLoadFailsNoJob(t *testing.T) {
	t.Parallel()
	bus := fleettest.NATS(t)
	// Old builds are collected, and leave the caches, while the jobs run.
	one, other := fleettest.Dispatcher(t, bus, "--collect-every", "200ms"), fleettest.Dispatcher(t, bus, "--collect-every", "200ms")
	emptyWorker(t, bus, "--image-cache-mb", "1")
	emptyWorker(t, bus, "--image-cache-mb", "1")
	pusher := connect(t, other.URL)
	replaceUnderLoad(t, connect(t, one.URL), readWord("app"), 12, 6, func(word string) schema.Image { return pushWord(t, pusher, "app", word) })
}

func TestATenantsImagesAreItsOwn(t *testing.T) {
	t.Parallel()
	fleet := fleettest.Dev(t, "--config", withOperator(t,
		tenantBlock("a", "allow_builds = true\nmax_images = 2\nimages = [\"shared\"]")+tenantBlock("b", "allow_builds = true")+tenantBlock("plain", "")))
	as := func(name string) *client.Client { return connect(t, fleet.URL, client.WithAPIKey(name+"-key")) }
	a, b, plain, operator := as("a"), as("b"), as("plain"), as("ann")
	names := func(c *client.Client) (list string) {
		images, err := c.Images(t.Context())
		check(t, err)
		for _, image := range images {
			list += fmt.Sprintf("%s %s %v,", image.Name, image.Scope, image.Warm)
		}
		return list
	}
	pushWord(t, operator, "shared", "the fleet's")
	pushWord(t, operator, "unlisted", "the fleet's")
	secret := fleettest.Layer(t, map[string]string{"word": "a's"})
	pushWord(t, a, "mine", "a's")
	expectWord(t, a.Run, readWord(""), "the fleet's")
	expectWord(t, a.Run, readWord("mine"), "a's")
	refused(t, failure(a.Run(t.Context(), readWord("unlisted"))), schema.CodeForbidden)
	refused(t, failure(a.CreateImage(t.Context(), schema.ImageRequest{Name: "way-in", Image: "unlisted"})), schema.CodeNotFound)

	pushWord(t, a, "shared", "a's too")
	expectWord(t, a.Run, readWord("shared"), "a's too")
	expectWord(t, plain.Run, readWord("shared"), "the fleet's")
	refused(t, failure(a.CreateImage(t.Context(), schema.ImageRequest{Name: "third", Image: "mine"})), schema.CodeStoreFull)
	if got, want := names(a)+names(b), "mine tenant false,shared tenant false,shared fleet true,unlisted fleet true,"; got != want {
		t.Errorf("the lists are %q, want %q", got, want)
	}

	refused(t, failure(b.Run(t.Context(), readWord("mine"))), schema.CodeUnavailable)
	refused(t, failure(b.Image(t.Context(), "mine")), schema.CodeNotFound)
	refused(t, b.ExportImage(t.Context(), "mine", io.Discard), schema.CodeNotFound)
	refused(t, b.DeleteImage(t.Context(), "mine"), schema.CodeNotFound)
	refused(t, b.DeleteImage(t.Context(), "shared"), schema.CodeForbidden)
	check(t, failure(a.Layer(t.Context(), "", fleettest.Digest(secret))))
	config := `{"os": "linux", "rootfs": {"type": "layers", "diff_ids": ["` + fleettest.Digest(secret) + `"]}}`
	refused(t, failure(b.CreateImage(t.Context(), schema.ImageRequest{Name: "guess", Config: []byte(config)})), schema.CodeNotFound)

	refused(t, failure(fleettest.PushLayers(t, plain, schema.ImageRequest{Name: "own"}, secret)), schema.CodeForbidden)
	refused(t, failure(plain.CreateImage(t.Context(), schema.ImageRequest{Name: "own", Dockerfile: "FROM shared"})), schema.CodeForbidden)
	refused(t, plain.ExportImage(t.Context(), "shared", io.Discard), schema.CodeForbidden)

	check(t, a.DeleteImage(t.Context(), "shared"))
	expectWord(t, a.Run, readWord("shared"), "the fleet's")
	logged(t, fleet.Process, `act=name_image tenant=_fleet .*image=shared .*operator=ann`)
}

func TestSessionsAndSnapshotsKeepTheirImage(t *testing.T) {
	t.Parallel()
	bus, store := fleettest.NATS(t), t.TempDir()
	blobs := "--blob-store=file://" + store
	c := connect(t, fleettest.Dispatcher(t, bus, blobs, "--collect-every", "200ms").URL)
	first := emptyWorker(t, bus, blobs)
	old := pushWord(t, c, "app", "old")
	s := open(t, c, schema.SessionRequest{Image: "app"})
	expectWord(t, s.Run, schema.Request{Command: []string{"/bin/busybox", "sh", "-c", "echo -n made >made"}}, "")
	taken := snapshot(t, s)

	// Once a later build has been collected, this one would have been too.
	pushWord(t, c, "app", "between")
	images := func() int { return len(objects(t, store, "*/*/manifests/i-*")) }
	pushWord(t, c, "app", "new")
	eventually(t, "the build that nothing uses is collected", func() bool { return images() == 2 })
	emptyWorker(t, bus, blobs, "--name", "second")
	first.Stop()
	expectWord(t, s.Run, readWord(""), "old")
	if info := describe(t, s); info.Worker != "second" || info.ImageDigest != old.Digest || info.ImageChanged {
		t.Errorf("the session is %+v", info)
	}
	forks, err := s.Fork(t.Context(), schema.ForkRequest{})
	check(t, err)
	expectWord(t, forks[0].Run, readWord(""), "old")
	check(t, failure(s.Rollback(t.Context(), taken.ID)))
	fromSnapshot := readWord("")
	fromSnapshot.Snapshot = taken.ID
	expectWord(t, c.Run, fromSnapshot, "old")
	newer := open(t, c, schema.SessionRequest{Image: "app"})
	refused(t, failure(newer.Rollback(t.Context(), taken.ID)), schema.CodeInvalidRequest)

	check(t, failure(c.CreateImage(t.Context(), schema.ImageRequest{Name: "named", Snapshot: taken.ID})))
	for _, session := range []*client.Session{s, forks[0], newer} {
		check(t, session.Delete(t.Context()))
	}
	check(t, c.DeleteSnapshot(t.Context(), taken.ID))
	check(t, c.DeleteImage(t.Context(), "app"))
	eventually(t, "only the named snapshot is left", func() bool { return images() == 1 })
	expectWord(t, c.Run, schema.Request{Image: "named", Disk: true, Command: []string{"/bin/busybox", "cat", "/word", "/home/user/made"}}, "oldmade")
	check(t, c.DeleteImage(t.Context(), "named"))
	eventually(t, "the store is empty", func() bool { return len(objects(t, store, "*/*/chunks/*")) == 0 })
}

func TestABuildThatLosesItsWorkerOrDispatcherLeavesTheOldName(t *testing.T) {
	hosttest.Long(t)
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("a build needs a worker that is root")
	}
	bus := fleettest.NATS(t)
	doomed, c := fleettest.Dispatcher(t, bus), connect(t, fleettest.Dispatcher(t, bus).URL)
	worker := emptyWorker(t, bus)
	pushWord(t, c, "app", "old")
	const shell = "\nRUN [\"/bin/busybox\", \"sh\", \"-c\", \"%s\"]"
	first := "FROM app" + fmt.Sprintf(shell, "printf new >/word")
	for through, victim := range map[*client.Client]**fleettest.Process{c: &worker, connect(t, doomed.URL): &doomed.Process} {
		req := schema.ImageRequest{Name: "app", Dockerfile: first + fmt.Sprintf(shell, "echo waiting; /bin/busybox sleep 60")}
		_, err := through.StreamImage(t.Context(), req, func(e schema.Event) {
			if e.Text == "waiting\n" {
				(*victim).Kill()
			}
		})
		if err == nil || is(err, schema.CodeBuildFailed) {
			t.Fatalf("the build gave %v", err)
		}
		if t.Log(err); victim == &worker {
			worker = emptyWorker(t, bus)
		}
		expectWord(t, c.Run, readWord("app"), "old")
	}
	built, err := c.CreateImage(t.Context(), schema.ImageRequest{Name: "app", Dockerfile: first})
	if err != nil || !built.Steps[0].Cached {
		t.Errorf("the step that had ended gave %+v and %v", built, err)
	}
	expectWord(t, c.Run, readWord("app"), "new")
}
