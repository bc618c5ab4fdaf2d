package egress

import (
	"io"
	"net/http"
	"sync/atomic"
)

// upload is the body of a request that is passed on.
type upload struct {
	io.ReadCloser
	ended atomic.Bool
}

// startUpload lets a server answer before it has all of a request. net/http would
// otherwise hold that answer back, and take the rest of the body from the server.
func startUpload(w http.ResponseWriter, r *http.Request) (*upload, *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 always can
	u := &upload{ReadCloser: r.Body}
	u.ended.Store(r.ContentLength == 0)
	passed := *r
	passed.Body = u
	return u, &passed
}

func (u *upload) Read(b []byte) (int, error) {
	n, err := u.ReadCloser.Read(b)
	if err == io.EOF {
		u.ended.Store(true)
	}
	return n, err
}

// answered makes an early answer the connection's last, so that no rest of the body is read as a request.
func (u *upload) answered(response *http.Response) error {
	if !u.ended.Load() && response.StatusCode != http.StatusSwitchingProtocols {
		response.Header.Set("Connection", "close")
	}
	return nil
}
