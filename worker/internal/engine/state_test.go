package engine

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

// firstState is in snapshots. Every later release must read it.
const firstState = `{"format":1,"root":true,"memory_mb":512,"disk_mb":4096,"cpus":1.5,"processes":128,` +
	`"contexts":[{"name":"a","language":"python","dir":"/tmp","used":true,"lost":true}],"bookmarks":{"3":7}}`

func TestTheFirstFormatOfStateOpens(t *testing.T) {
	saved, err := parseState([]byte(firstState))
	again, _ := json.Marshal(saved)
	if err != nil || string(again) != firstState {
		t.Errorf("got %s, %v", again, err)
	}
	if why := saved.misfit(schema.Limits{MemoryMB: 512, DiskMB: 4096, CPUs: 1.5, Processes: 128}, true); why != "" {
		t.Error(why)
	}
	if _, err := parseState([]byte(`{"format":99}`)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later format gives %v", err)
	}
}
