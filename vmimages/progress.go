package vmimages

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

func (s *Store) progress() io.Writer {
	if s.Progress == nil {
		return io.Discard
	}
	return s.Progress
}

func (s *Store) sayf(format string, args ...any) {
	fmt.Fprintf(s.progress(), format+"\n", args...)
}

// watch returns a reader of r that fails once ctx ends. A terminal gets a bar,
// and anything else one line. size is -1 when it is unknown.
func (s *Store) watch(ctx context.Context, r io.Reader, size int64, title string) (_ io.Reader, done func()) {
	r = contextReader{ctx, r}
	file, ok := s.Progress.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		s.sayf("%s", title)
		return r, func() {}
	}
	bar := progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(file),
		progressbar.OptionSetDescription(title),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20),
		progressbar.OptionThrottle(100*time.Millisecond))
	return io.TeeReader(r, bar), func() {
		_ = bar.Exit()
		s.sayf("")
	}
}

type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
