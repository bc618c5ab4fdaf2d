// Package loadtest puts a fleet under load and checks every answer. It is the
// `sandfleet loadtest` command; the benchmarks and the fault drill lie below it.
package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/loadtest/internal/report"
	"github.com/sandfleet/sandfleet/schema"
)

// ErrMissed means that a test ran to its end and missed a threshold.
var ErrMissed = errors.New("the load test missed a threshold")

// Run carries out a load test, with its report on stdout and its progress on
// stderr. If ctx ends first, it reports what it has and returns ctx's error.
func Run(ctx context.Context, o Options, stdout, stderr io.Writer) error {
	p, err := o.plan()
	if err != nil {
		return err
	}
	// A retry would hide a refusal or a loss inside a longer latency.
	fleet, err := client.New(o.URL, client.WithRetries(0))
	if err != nil {
		return err
	}
	defer fleet.Close()
	if err := reach(ctx, fleet); err != nil {
		return fmt.Errorf("cannot use the fleet at %s: %w", withoutCredentials(o.URL), err)
	}
	var page *os.File
	if o.HTML != "" {
		// Better to learn of a bad path now than after a long run.
		if page, err = os.Create(o.HTML); err != nil {
			return fmt.Errorf("--html: %w", err)
		}
		defer page.Close()
	}

	r := p.run(ctx, fleet.RunJSON, stderr)
	r.Fleet = withoutCredentials(o.URL)

	if o.JSON {
		err = r.WriteJSON(stdout)
	} else {
		err = r.WriteText(stdout)
	}
	if page != nil {
		err = errors.Join(err, r.WriteHTML(page), page.Close())
	}
	switch {
	case err != nil:
		return fmt.Errorf("write the report: %w", err)
	case r.Interrupted:
		return ctx.Err()
	case !r.Passed:
		return ErrMissed
	}
	return nil
}

func (p plan) run(ctx context.Context, target drive.Target, progress io.Writer) report.Report {
	recorder, started := report.NewRecorder(), time.Now()
	stopProgress := showProgress(progress, recorder, p.shape)
	elapsed := drive.Run(ctx, target, p.source, p.shape, recorder.Record)
	stopProgress()

	r := recorder.Report(elapsed, p.limits)
	r.Load, r.StartedAt = p.description, started
	if ctx.Err() != nil {
		r.Interrupted, r.Passed = true, false
	}
	return r
}

// reach tells a wrong address or key from a fleet that loses every job. Any
// other trouble is for the test itself to count.
func reach(ctx context.Context, fleet *client.Client) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := fleet.Result(ctx, "loadtest")
	if refusal, ok := errors.AsType[*schema.Error](err); ok && refusal.Code == schema.CodeUnauthenticated {
		return err
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return err
	}
	return nil
}

// withoutCredentials keeps keys and passwords out of reports, which get shared.
func withoutCredentials(urls string) string {
	var shown []string
	for each := range strings.SplitSeq(urls, ",") {
		if u, err := url.Parse(strings.TrimSpace(each)); err == nil && u.Host != "" {
			shown = append(shown, u.Scheme+"://"+u.Host)
		}
	}
	return strings.Join(shown, ",")
}
