package egress

import (
	"errors"
	"net/http"
	"os"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandfleet/sandfleet/internal/config"
)

// credential returns the header for a target, if it has one. The file is read
// each time, so a rotated token counts from the next request.
func (p *Proxy) credential(scheme string, target config.Endpoint) (http.Header, error) {
	credential, ok := p.network.Credentials[target]
	if !ok {
		return nil, nil
	}
	if scheme != "https" && !credential.PlainHTTP {
		return nil, refused(http.StatusForbidden, "the credential for %s travels only over TLS; use https://", target)
	}
	value, err := readValue(credential.FromFile)
	if err != nil {
		p.log.Error("cannot read a credential", "host", target.String(), "file", credential.FromFile, "error", err)
		return nil, failed("the worker cannot read the credential for %s; its log says why", target)
	}
	return http.Header{credential.Header: {value}}, nil
}

// readValue returns no error that holds any of the file's contents.
func readValue(path string) (string, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text, err := config.DecodeText(raw)
	if err != nil {
		return "", err
	}
	value := strings.TrimSpace(string(text))
	if value == "" || !httpguts.ValidHeaderFieldValue(value) {
		return "", errors.New("the file must hold the header's whole value, on one line")
	}
	return value, nil
}
