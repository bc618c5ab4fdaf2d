package loadtest

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/loadtest/internal/report"
)

// showProgress rewrites one line on a terminal, and adds a line now and then to
// anything else, until stop is called.
func showProgress(w io.Writer, recorder *report.Recorder, shape drive.Shape) (stop func()) {
	width, every := terminalWidth(w), 2*time.Second
	if width > 0 {
		every = time.Second / 2
	}
	started, ticks, stopped := time.Now(), time.NewTicker(every), make(chan struct{})
	var shower sync.WaitGroup
	shower.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-ticks.C:
			}
			line := progressLine(recorder, shape, time.Since(started))
			if width > 0 {
				// A line that wraps could not be rewritten.
				fmt.Fprintf(w, "%s%.*s", clearLine, width-1, line)
			} else {
				fmt.Fprintln(w, line)
			}
		}
	})
	return func() {
		ticks.Stop()
		close(stopped)
		shower.Wait()
		if width > 0 {
			fmt.Fprint(w, clearLine)
		}
	}
}

const clearLine = "\r\x1b[K"

func progressLine(recorder *report.Recorder, shape drive.Shape, elapsed time.Duration) string {
	summary, done := recorder.Summary(elapsed), 0.0
	if shape.Jobs > 0 {
		done = float64(summary.Jobs) / float64(shape.Jobs)
	}
	if shape.Duration > 0 {
		done = max(done, elapsed.Seconds()/shape.Duration.Seconds())
	}
	return fmt.Sprintf("%3.0f%% %s", 100*min(done, 1), summary.Line())
}

// terminalWidth is 0 for what is not a terminal.
func terminalWidth(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok {
		return 0
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	return width
}
