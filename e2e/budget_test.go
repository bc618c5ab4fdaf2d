//go:build linux

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/schema"
)

const mib = 1 << 20

func residentMiB(t testing.TB, p *fleettest.Process, field string) float64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		t.Fatal(err)
	}
	kib, _ := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s+(\d+)`).FindSubmatch(status)[1]), 64)
	return kib / 1024
}

// growthMiB returns how far each process's peak rose over what it held before act.
func growthMiB(t testing.TB, act func(), processes ...*fleettest.Process) (grown []float64) {
	t.Helper()
	for _, p := range processes {
		if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p.PID()), []byte("5"), 0); err != nil {
			t.Fatal(err)
		}
		grown = append(grown, -residentMiB(t, p, "VmRSS"))
	}
	act()
	for i, p := range processes {
		grown[i] += residentMiB(t, p, "VmHWM")
	}
	return grown
}

func atOnce(n int, act func()) {
	var all sync.WaitGroup
	for range n {
		all.Go(act)
	}
	all.Wait()
}

// countingJob is a body of about that size, and the stdout that it should give.
func countingJob(size int) (body []byte, stdout string) {
	stdin := strings.Repeat(strings.Repeat("x", 62)+"\n", size/64)
	body, _ = json.Marshal(schema.Request{Command: []string{"wc", "-c"}, Stdin: stdin})
	return body, fmt.Sprintf(`"stdout":"%d\n"`, len(stdin))
}

func printing(size int) schema.Request {
	return schema.Request{
		Language: schema.Bash, Code: fmt.Sprintf("yes %s | head -c %d", strings.Repeat("x", 62), size),
		Limits: schema.Limits{OutputBytes: int64(size)},
	}
}

// exchange returns the length and the start of an answer.
func exchange(t testing.TB, method, url string, body []byte, status int) (length int64, start string) {
	req, _ := http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(body))
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Error(err)
		return 0, ""
	}
	defer response.Body.Close()
	content := bufio.NewReader(response.Body)
	head, _ := content.Peek(1000)
	start = string(head)
	if length, err = io.Copy(io.Discard, content); err != nil || response.StatusCode != status {
		t.Errorf("got %d, %q and error %v, want %d", response.StatusCode, start, err, status)
	}
	return length, start
}

// raw sends a request, and reads nothing of the answer.
func raw(t testing.TB, url, head, body string) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "%s\r\nHost: localhost\r\n\r\n%s", head, body)
	return conn
}

func TestLargeBodiesStayWithinTheBudget(t *testing.T) {
	t.Parallel()
	// Eight bodies alone would pass the bound.
	const size, calls, mostMiB = 16 * mib, 8, 120
	bus := fleettest.NATS(t)
	fleet, worker := fleettest.Dispatcher(t, bus, "--budget-mb", "24"), fleettest.Worker(t, bus, "--budget-mb", "24", "--slots", "8")
	c := connect(t, fleet.URL)
	session, err := c.CreateSession(t.Context(), schema.SessionRequest{})
	check(t, err)
	body, stdout := countingJob(size)
	bounded := func(name string, act func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			if grown := growthMiB(t, func() { act(t) }, fleet.Process, worker); max(grown[0], grown[1]) > mostMiB {
				t.Errorf("the dispatcher grew by %.0f MiB, and the worker by %.0f", grown[0], grown[1])
			}
		})
	}
	for name, route := range map[string]string{"Jobs": "/v1/executions", "Cells": "/v1/sessions/" + session.ID() + "/executions"} {
		bounded(name, func(t *testing.T) {
			atOnce(calls, func() {
				if _, answer := exchange(t, "POST", fleet.URL+route, body, http.StatusOK); !strings.Contains(answer, stdout) {
					t.Error(answer)
				}
			})
		})
	}
	bounded("Results", func(t *testing.T) {
		prints, _ := json.Marshal(printing(size))
		atOnce(calls, func() {
			if length, answer := exchange(t, "POST", fleet.URL+"/v1/executions", prints, http.StatusOK); length < size {
				t.Error(answer)
			}
		})
	})
	id := submit(t, c, printing(size))
	whole := expect(t, c, id, schema.StatusOK)
	bounded("Readers", func(t *testing.T) {
		for range 4 * calls {
			_, err := raw(t, fleet.URL, "GET /v1/executions/"+id+" HTTP/1.1", "").Read(make([]byte, 1))
			check(t, err)
		}
		if got := expect(t, connect(t, bus), id, schema.StatusOK); got.Stdout != whole.Stdout || len(got.Stdout) != size {
			t.Errorf("beside stalled readers, NATS gave %d bytes", len(got.Stdout))
		}
	})
	t.Run("APortCarriesMoreThanTheBudget", func(t *testing.T) {
		_, err := session.Start(t.Context(), schema.CommandRequest{Command: []string{"sh", "-c", "truncate -s 64M zeros; exec python3 -m http.server 8000"}})
		check(t, err)
		port, err := session.Port(t.Context(), 8000)
		check(t, err)
		var conn client.Conn
		eventually(t, "the server listens", func() bool { conn, err = session.Dial(t.Context(), 8000); return err == nil })
		conn.Close()
		// Each has had more than the budget when the next begins.
		for range 2 {
			head := fmt.Sprintf("GET /zeros HTTP/1.1\r\nE2b-Sandbox-Id: %s\r\nE2b-Sandbox-Port: 8000\r\nE2b-Traffic-Access-Token: %s", session.ID(), port.Token)
			download := raw(t, fleet.URL, head, "")
			check(t, download.SetDeadline(time.Now().Add(testTimeout)))
			_, err := io.CopyN(io.Discard, download, 26*mib)
			check(t, err)
		}
	})
	t.Run("AStreamEndsInTheWholeResult", func(t *testing.T) {
		got, err := c.Stream(t.Context(), printing(mib), func(schema.Event) {})
		if err != nil || got.Stdout != whole.Stdout[:mib] || got.Attempt != 1 {
			t.Errorf("got %d bytes and error %v", len(got.Stdout), err)
		}
	})
}

func TestALargeJobWithNoRoomIsRefusedUnread(t *testing.T) {
	t.Parallel()
	bus := fleettest.NATS(t)
	fleet, worker := fleettest.Dispatcher(t, bus, "--max-queued", "1", "--max-store-mb", "32"), fleettest.Worker(t, bus)
	c := connect(t, fleet.URL)
	expect(t, c, submit(t, c, python("")), schema.StatusOK)
	worker.Stop()
	refusal := func(size int) string {
		head := fmt.Sprintf("POST /v1/executions HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d", size)
		response, err := http.ReadResponse(bufio.NewReader(raw(t, fleet.URL, head, "")), nil)
		check(t, err)
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return fmt.Sprint(response.StatusCode, string(text))
	}
	if got := refusal(60 * mib); !strings.HasPrefix(got, "429") || !strings.Contains(got, "store is full") {
		t.Error(got)
	}
	submit(t, c, python(""))
	if got := refusal(2 * mib); !strings.HasPrefix(got, "429") || !strings.Contains(got, "max_queued") {
		t.Error(got)
	}
}

// BenchmarkBodies reports how far each process's peak memory rises, as a multiple of one body, and dev's peak in MiB.
func BenchmarkBodies(b *testing.B) {
	const requestSize, resultSize = 60 * mib, 50 * mib
	body, _ := countingJob(requestSize)
	prints, _ := json.Marshal(printing(resultSize))
	post := func(body []byte) func(*testing.B, string) func() {
		return func(b *testing.B, url string) func() {
			return func() { exchange(b, "POST", url+"/v1/executions", body, http.StatusOK) }
		}
	}
	for _, load := range []struct {
		name    string
		size    float64
		prepare func(b *testing.B, url string) func()
	}{
		{"request", requestSize, post(body)},
		{"result", resultSize, post(prints)},
		{"reader", resultSize, func(b *testing.B, url string) func() {
			c, _ := client.New(url)
			result, err := c.Run(b.Context(), printing(resultSize))
			if err != nil {
				b.Fatal(err)
			}
			return func() { exchange(b, "GET", url+"/v1/executions/"+result.ID, nil, http.StatusOK) }
		}},
	} {
		for _, calls := range []int{1, 8} {
			measure := func(b *testing.B, url string, processes ...*fleettest.Process) []float64 {
				exchange(b, "POST", url+"/v1/executions", []byte(`{"code": ""}`), http.StatusOK)
				act := load.prepare(b, url)
				return growthMiB(b, func() { atOnce(calls, act) }, processes...)
			}
			b.Run(fmt.Sprint(load.name, "/", calls), func(b *testing.B) {
				bus := fleettest.NATS(b)
				fleet, worker := fleettest.Dispatcher(b, bus), fleettest.Worker(b, bus)
				grown := measure(b, fleet.URL, fleet.Process, worker)
				dev := fleettest.Dev(b)
				b.ReportMetric(grown[0]*mib/load.size, "dispatcher")
				b.ReportMetric(grown[1]*mib/load.size, "worker")
				b.ReportMetric(measure(b, dev.URL, dev.Process)[0]*mib/load.size, "dev")
				b.ReportMetric(residentMiB(b, dev.Process, "VmHWM"), "dev-MiB")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}
