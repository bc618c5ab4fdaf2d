package egress

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	// lingerTime and lingerBytes bound how much of a refused upload is read, so
	// that the program gets as far as the answer and not a broken pipe.
	lingerTime  = 5 * time.Second
	lingerBytes = 64 << 20
)

// refusal is an answer of the proxy's own, and all that a program learns.
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string { return r.reason }

// refused is for what a rule forbids.
func refused(status int, format string, args ...any) error {
	return &refusal{status, "sandfleet refused: " + fmt.Sprintf(format, args...)}
}

// failed is for what was allowed and did not work.
func failed(format string, args ...any) error {
	return &refusal{http.StatusBadGateway, "sandfleet proxy: " + fmt.Sprintf(format, args...)}
}

// explain never quotes an unknown error: it could hold bytes from the host,
// or addresses of the worker's own network.
func explain(target string, err error) *refusal {
	if known, ok := errors.AsType[*refusal](err); ok {
		return known
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return explain(target, failed("the worker does not trust the certificate of %s; the operator can set ca_file", target))
	}
	return explain(target, failed("%s gave no valid answer", target))
}

// refuse answers a request with the reason, and ends the connection. The reason
// goes in the status line, the only part of a refused CONNECT that Python's
// clients show, and net/http has no way to set that.
func (p *Proxy) refuse(w http.ResponseWriter, r *http.Request, target string, err error) {
	answer := explain(target, err)
	if answer.status != http.StatusBadGateway {
		p.ledger.refused(target)
	}
	reason := strings.Map(printable, answer.reason)
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(lingerTime))
	fmt.Fprintf(buffered, "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n", answer.status, reason, len(reason)+1)
	if r.Method != http.MethodHead {
		fmt.Fprintln(buffered, reason)
	}
	if buffered.Flush() == nil && r.ContentLength != 0 {
		_, _ = io.CopyN(io.Discard, conn, lingerBytes)
	}
}

func printable(r rune) rune {
	if r < ' ' || r > '~' {
		return '?'
	}
	return r
}
