package vminit

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sandfleet/sandfleet/schema"
)

// imported returns the host's error, once the guest has finished too.
func imported(files io.Reader, create func(io.Reader) error) error {
	host, guest := net.Pipe()
	answered := make(chan error)
	go func() { answered <- answerImport(guest, create) }()
	err := Import(host, files)
	host.Close()
	<-answered
	return err
}

func TestImport(t *testing.T) {
	sent := bytes.Repeat([]byte("0\r\n"), pieceBytes)
	var got []byte
	var ended error
	read := func(files io.Reader) error {
		got, ended = io.ReadAll(files)
		return ended
	}
	if err := imported(bytes.NewReader(sent), read); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d bytes of %d arrived: %v", len(got), len(sent), err)
	}

	damaged := errors.New("damaged")
	if err := imported(io.MultiReader(bytes.NewReader(sent), iotest.ErrReader(damaged)), read); !errors.Is(err, damaged) || ended == nil {
		t.Errorf("for half a layer the host got %v, and the guest %v", err, ended)
	}

	want := &schema.Error{Code: schema.CodeInvalidRequest, Field: "limits.disk_mb", Message: "too small"}
	err := imported(bytes.NewReader(sent), func(io.Reader) error { return want })
	if refusal, ok := errors.AsType[*schema.Error](err); !ok || refusal.Field != want.Field || refusal.Message != want.Message {
		t.Errorf("got %v, want the refusal", err)
	}

	err = imported(bytes.NewReader(sent), func(io.Reader) error { return errors.New(strings.Repeat("\x00", 1<<20)) })
	if _, ok := errors.AsType[*schema.Error](err); ok || err == nil || !strings.HasPrefix(err.Error(), "the guest says") {
		t.Errorf("got %.100v, want the failure", err)
	}
}
