//go:build linux

package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// denied checks that NATS refuses a user each subject. A leading "sub " makes it
// a subscription.
func denied(t *testing.T, url string, subjects ...string) {
	t.Helper()
	refusals := make(chan error, len(subjects))
	nc, err := nats.Connect(url, nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refusals <- err }))
	check(t, err)
	defer nc.Close()
	for _, subject := range subjects {
		if pattern, ok := strings.CutPrefix(subject, "sub "); ok {
			_, err = nc.SubscribeSync(pattern)
		} else {
			err = nc.Publish(subject, []byte("{}"))
		}
		check(t, errors.Join(err, nc.Flush()))
		select {
		case err := <-refusals:
			if !errors.Is(err, nats.ErrPermissionViolation) {
				t.Errorf("%s: %v", subject, err)
			}
		case <-time.After(10 * time.Second):
			t.Errorf("%s is allowed", subject)
		}
	}
}

func withUser(url, user, password string) string {
	return strings.ReplaceAll(url, "://", "://"+user+":"+password+"@")
}

var beyondTenantA = []string{
	"sandfleet.api.b.exec", "sandfleet.jobs.process._host.a.x", "$JS.API.STREAM.LIST", "_INBOX_b.x",
	"sub _INBOX_b.>", "sub _INBOX.>", "sub sandfleet.api.>", "sub sandfleet.stored.>", "sub >",
}

// printedUsers returns a server's options with what nats-permissions prints. Every password is "secret".
func printedUsers(t *testing.T, args ...string) *server.Options {
	users, err := exec.Command(fleettest.Binary(t), append([]string{"nats-permissions"}, args...)...).Output()
	check(t, err)
	// The server also finds a variable in the file itself.
	text := ""
	for _, match := range regexp.MustCompile(`\$(SANDFLEET_\w+)`).FindAllStringSubmatch(string(users), -1) {
		text += match[1] + " = secret\n"
	}
	path := filepath.Join(t.TempDir(), "nats.conf")
	check(t, os.WriteFile(path, append([]byte(text), users...), 0o600))
	options, err := server.ProcessConfigFile(path)
	check(t, err)
	return options
}

func TestPrintedPermissionsSufficeAndConfine(t *testing.T) {
	t.Parallel()
	for _, user := range []string{"dispatcher", queue.FleetUser} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			permissionsSufficeAndConfine(t, user)
		})
	}
}

func permissionsSufficeAndConfine(t *testing.T, dispatcherUser string) {
	policy := fleettest.PolicyFile(t, tenantBlock("a", "max_running = 2\nallow_builds = true")+tenantBlock("b", ""))
	bus := serveUsers(t, 1, policy, dispatcherUser == queue.FleetUser)
	dispatcher := fleettest.Dispatcher(t, withUser(bus, dispatcherUser, "secret"), "--config", policy)
	worker := fleettest.Worker(t, withUser(bus, "worker-process", "secret"))

	c, large := connect(t, withUser(bus, "a", "secret")), strings.Repeat("x", 900_000)
	result, err := c.Stream(t.Context(), schema.Request{Code: "print(input())", Stdin: large, Retry: new(false)}, func(schema.Event) {})
	if err != nil || result.Stdout != large+"\n" {
		t.Fatalf("got %d bytes and %v", len(result.Stdout), err)
	}
	s := open(t, c, schema.SessionRequest{SnapshotEveryMS: 60_000})
	mark(t, s, "one")
	pause(t, s)
	check(t, c.DeleteSnapshot(t.Context(), snapshot(t, s).ID))
	expectMark(t, s, "one")
	running, queued := begin(t, c.Stream, python("import time; print(1); time.sleep(25)")), submit(t, c, python(""))
	for _, id := range []string{queued, running} {
		_, err = c.Cancel(t.Context(), id)
		check(t, err)
		expect(t, c, id, schema.StatusCanceled)
	}
	pushWord(t, c, "app", "own")
	expectWord(t, c.Run, readWord("app"), "own")
	second := fleettest.Worker(t, withUser(bus, "worker-process", "secret"))
	for range 4 { // It hands them over.
		expectWord(t, c.Run, readWord("app"), "own")
	}
	check(t, c.DeleteImage(t.Context(), "app"))
	_, err = connect(t, dispatcher.URL, client.WithAPIKey("b-key")).Fleet(t.Context())
	check(t, err)
	if logs := dispatcher.Log() + worker.Log() + second.Log(); strings.Contains(strings.ToLower(logs), "violation") || strings.Contains(logs, "secret") {
		t.Errorf("the fleet lacks a permission, or logs a password:\n%s", logs)
	}

	denied(t, withUser(bus, "a", "secret"), beyondTenantA...)
	denied(t, withUser(bus, "worker-process", "secret"),
		"sandfleet.jobs.process._host.a.x", "sandfleet.jobs.microvm.data.a.x", "sandfleet.results.microvm.a.x",
		"sandfleet.outputs.microvm.x.0", "sandfleet.calls.microvm.x", "sandfleet.replies.microvm.x.1", "sandfleet.api.a.exec",
		"$JS.API.CONSUMER.MSG.NEXT.SANDFLEET_JOBS_microvm.a_data", "$JS.ACK.SANDFLEET_JOBS_microvm.a_data.1.1.1.1.1",
		"$JS.API.STREAM.MSG.GET.SANDFLEET_JOBS_microvm", "$JS.API.STREAM.MSG.GET.SANDFLEET_RESULTS_microvm",
		"$JS.API.STREAM.MSG.GET.SANDFLEET_INPUTS_microvm", "$JS.API.STREAM.PURGE.SANDFLEET_RESULTS_process",
		"$JS.API.CONSUMER.CREATE.SANDFLEET_RESULTS_process.x", "$JS.API.STREAM.CREATE.x",
		"sandfleet.sessions.microvm.a.x", "$JS.API.STREAM.MSG.GET.SANDFLEET_SESSIONS_microvm",
		"sandfleet.images._fleet.x", "$JS.API.STREAM.MSG.GET.SANDFLEET_IMAGES", "sandfleet.notes.a.x", "$JS.API.STREAM.MSG.GET.SANDFLEET_NOTES",
		"sandfleet.notices.process.warm", "sandfleet.questions.microvm.image", "$JS.API.CONSUMER.DELETE.SANDFLEET_JOBS_process.a__any",
		"sub sandfleet.stored.microvm.>", "sub sandfleet.events.microvm.>", "sub sandfleet.jobs.>", "sub sandfleet.calls.microvm.>",
		"sub sandfleet.inbox.worker-microvm.>", "sub sandfleet.inbox.dispatcher.>", "sub sandfleet.api.>", "sub _INBOX_a.>")
}
