package fusionapi

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/verdict"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	defaultNotebookTimeout = 45.0
	mostCells              = 1000
)

// notebook is the body of /run_jupyter. Times are in seconds.
type notebook struct {
	Cells        []string          `json:"cells"`
	CellTimeout  float64           `json:"cell_timeout"`
	TotalTimeout float64           `json:"total_timeout"`
	MemoryMB     int64             `json:"memory_limit_MB"`
	Kernel       string            `json:"kernel"`
	Files        map[string][]byte `json:"files"`
	FetchFiles   []string          `json:"fetch_files"`
}

type notebookResponse struct {
	Status  string            `json:"status"`
	Message string            `json:"message"`
	Driver  commandResult     `json:"driver"`
	Cells   []cellResult      `json:"cells"`
	Worker  string            `json:"executor_pod_name,omitempty"`
	Files   map[string][]byte `json:"files"`
	// size is about what it takes as JSON.
	size int
}

type cellResult struct {
	Stdout  string          `json:"stdout"`
	Stderr  string          `json:"stderr"`
	Display []schema.Output `json:"display"`
	Error   []cellError     `json:"error"`
}

type cellError struct {
	Name      string   `json:"ename"`
	Value     string   `json:"evalue"`
	Traceback []string `json:"traceback"`
}

func (n notebook) check() error {
	switch {
	case n.Kernel != "" && n.Kernel != "python3":
		return schema.Errorf(schema.CodeInvalidRequest, "kernel %.40q is not supported by Sandfleet: use python3", n.Kernel)
	case n.Cells == nil || max(len(n.Cells), len(n.Files), len(n.FetchFiles)) > mostCells:
		return schema.Errorf(schema.CodeInvalidRequest, "cells must list the code of each cell; it, files and fetch_files have at most %d entries", mostCells)
	case n.TotalTimeout <= 0 || n.CellTimeout < 0 || max(n.TotalTimeout, n.CellTimeout) > maxTimeout:
		return schema.Errorf(schema.CodeInvalidRequest, "total_timeout and cell_timeout must be positive numbers of seconds, a day at most")
	}
	return nil
}

// runJupyter runs the cells in a session that lasts for this call.
func (s *server) runJupyter(r *http.Request, tenant door.Tenant) (any, error) {
	call := notebook{TotalTimeout: defaultNotebookTimeout}
	if err := doorhttp.ReadForeignJSON(r, &call); err != nil {
		return nil, err
	}
	if err := call.check(); err != nil {
		return nil, err
	}
	ctx := r.Context()
	// The lifetime ends the session if this dispatcher does not.
	lifetime := milliseconds(call.TotalTimeout) + time.Minute.Milliseconds()
	made, err := tenant.CreateSession(ctx, schema.SessionRequest{
		Limits: schema.Limits{MemoryMB: max(call.MemoryMB, 0)}, Lifetimes: schema.Lifetimes{LifetimeMS: lifetime},
	})
	if err != nil {
		return nil, err
	}
	defer s.undo(ctx, made.ID, func(ctx context.Context) error { return tenant.DeleteSession(ctx, made.ID) })
	answer, err := call.run(ctx, tenant.Session(made.ID), tenant.MaxLimits())
	if wire.HasCode(err, schema.CodeSessionLost) {
		err = schema.Errorf(schema.CodeUnavailable, "the notebook's sandbox was lost; try again")
	}
	return answer, err
}

func (n notebook) run(ctx context.Context, box session.Session, ceiling schema.Limits) (*notebookResponse, error) {
	for _, name := range slices.Sorted(maps.Keys(n.Files)) {
		if _, err := box.Write(ctx, name, bytes.NewReader(n.Files[name])); err != nil {
			return nil, err
		}
	}
	answer := &notebookResponse{Status: "Success", Driver: commandResult{Status: finished, ReturnCode: new(0)}, Cells: []cellResult{}, Files: map[string][]byte{}}
	for _, code := range n.Cells {
		left := max(milliseconds(n.TotalTimeout-answer.Driver.WallSeconds), 1)
		limits := schema.Limits{TimeoutMS: min(left, cmp.Or(milliseconds(n.CellTimeout), left), cmp.Or(ceiling.TimeoutMS, left))}
		result, err := box.Exec(ctx, schema.Request{Code: code, Limits: limits}, nil)
		if err == nil {
			err = answer.add(result)
		}
		if err != nil || answer.Status != "Success" {
			return answer, err
		}
	}
	for _, name := range n.FetchFiles {
		var content bytes.Buffer
		if err := box.Read(ctx, name, 0, schema.MaxBodyBytes, budget.MeteredWriter(ctx, &content, 2)); wire.HasCode(err, schema.CodeNotFound) {
			continue
		} else if err = cmp.Or(err, answer.spend(content.Len()/3*4)); err != nil {
			return nil, err
		}
		answer.Files[name] = append([]byte{}, content.Bytes()...)
	}
	return answer, nil
}

func (a *notebookResponse) spend(size int) error {
	if a.size += size; a.size > schema.MaxBodyBytes {
		return schema.Errorf(schema.CodeTooLarge, "the notebook's outputs and files are over %d MiB; make it print or fetch less", schema.MaxBodyBytes>>20)
	}
	return nil
}

// add takes a cell's result. An exception ends no notebook, but a limit does.
func (a *notebookResponse) add(result schema.Result) error {
	ended, known := translate(result.Outcome)
	if !known {
		return schema.Errorf(schema.CodeUnavailable, "%s", verdict.Sentence(result))
	}
	a.Worker = result.Worker
	a.Driver.WallSeconds, a.Driver.CPUSeconds = a.Driver.WallSeconds+ended.WallSeconds, a.Driver.CPUSeconds+ended.CPUSeconds
	if result.Status != schema.StatusOK && result.Status != schema.StatusError || result.StateKept != nil && !*result.StateKept {
		a.Status, a.Message, a.Driver.Status, a.Driver.ReturnCode = "Failed", verdict.Sentence(result), ended.Status, ended.ReturnCode
	}
	cell := cellResult{Stdout: result.Stdout, Stderr: result.Stderr, Display: append([]schema.Output{}, result.Outputs...), Error: []cellError{}}
	for _, output := range cell.Display {
		delete(output, schema.ChartType) // Jupyter has none
	}
	if e := result.Exception; e != nil {
		cell.Stderr = strings.Replace(cell.Stderr, e.Traceback, "", 1)
		cell.Error = append(cell.Error, cellError{e.Name, e.Message, strings.Split(strings.TrimSuffix(e.Traceback, "\n"), "\n")})
	}
	a.Cells = append(a.Cells, cell)
	encoded, err := wire.Marshal(cell)
	return cmp.Or(err, a.spend(len(encoded)))
}
