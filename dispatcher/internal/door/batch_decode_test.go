package door

import (
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

func TestABatchIsWeighedByItsItemsAndNotByItsText(t *testing.T) {
	body := `{"executions": [{"code": "{{[,\"{\\"}, {"code": "", "args": ["a", ","], "env": {"A": "1"},
		"cases": [{"stdin": "1", "expected": "2"}, {"args": ["b"]}]}], "concurrency": 1}`
	if jobs, items := countBatch([]byte(body)); jobs != 2 || items != 6 {
		t.Errorf("counted %d jobs and %d items", jobs, items)
	}
	var batch schema.Batch
	held, err := DecodeBatch(t.Context(), []byte(body), &batch)
	if err != nil || len(batch.Executions) != 2 || held != int64(len(body))+6*itemBytes {
		t.Errorf("got %d jobs in %d bytes, and %v", len(batch.Executions), held, err)
	}
}

func TestABatchOfTooManyItemsIsRefusedUndecoded(t *testing.T) {
	job := `{"code": "", "cases": [{}` + strings.Repeat(",{}", schema.MaxCases-1) + "]}"
	var batch schema.Batch
	_, err := DecodeBatch(t.Context(), []byte(`{"executions": [`+job+strings.Repeat(","+job, maxItems/schema.MaxCases)+"]}"), &batch)
	if err == nil || wire.Refusal(err).Field != "executions" || batch.Executions != nil {
		t.Errorf("got %d jobs, and %v", len(batch.Executions), err)
	}
}
