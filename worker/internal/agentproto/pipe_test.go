package agentproto

import (
	"io"
	"testing"
)

func TestPipeDeliversWhatWasWrittenBeforeItsEnd(t *testing.T) {
	host, agent := Pipe()
	heard := make(chan string)
	go func() {
		all, _ := io.ReadAll(agent)
		heard <- string(all)
	}()
	for _, word := range []string{"one ", "two"} {
		if _, err := io.WriteString(host, word); err != nil {
			t.Fatal(err)
		}
	}
	_ = host.Close()
	if got := <-heard; got != "one two" {
		t.Errorf("read %q", got)
	}
	if _, err := io.WriteString(agent, "late"); err == nil {
		t.Error("wrote to a closed pipe")
	}
}
