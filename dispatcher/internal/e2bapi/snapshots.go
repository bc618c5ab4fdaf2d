package e2bapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

type snapshotInfo struct {
	ID    string   `json:"snapshotID"`
	Names []string `json:"names"`
}

func describeSnapshot(s schema.Snapshot) snapshotInfo {
	return snapshotInfo{ID: s.ID, Names: slices.DeleteFunc([]string{s.Name}, func(name string) bool { return name == "" })}
}

func createSnapshot(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	var call struct {
		Name string `json:"name"`
	}
	info, err := readAbout(r, tenant, &call)
	if err != nil {
		return err
	}
	taken, err := tenant.SnapshotSession(r.Context(), info.ID, schema.SnapshotRequest{Name: call.Name})
	if err != nil {
		return err
	}
	return doorhttp.WriteJSON(w, http.StatusCreated, describeSnapshot(taken))
}

// isCalled reports whether text is a snapshot's id or its name, with or without E2B's default tag.
func isCalled(s schema.Snapshot, text string) bool {
	bare := func(name string) string { return strings.TrimSuffix(name, ":default") }
	return bare(text) == s.ID || s.Name != "" && bare(text) == bare(s.Name)
}

// findSnapshot returns the newest one that is so called, or one with no id.
func findSnapshot(ctx context.Context, snapshots door.Lasting, text string) (schema.Snapshot, error) {
	if found, err := snapshots.GetSnapshot(ctx, text); !wire.HasCode(err, schema.CodeNotFound) {
		return found, err
	}
	all, err := snapshots.ListSnapshots(ctx)
	for _, s := range slices.Backward(all) {
		if isCalled(s, text) {
			return s, err
		}
	}
	return schema.Snapshot{}, err
}

// listSnapshots puts the newest first.
func listSnapshots(w http.ResponseWriter, r *http.Request, tenant door.Tenant) error {
	query := r.URL.Query()
	limit, err := parseLimit(query)
	if err != nil {
		return err
	}
	all, err := tenant.ListSnapshots(r.Context())
	if err != nil {
		return err
	}
	place := func(s schema.Snapshot) string { return fmt.Sprintf("%020d-%s", s.CreatedAt.UnixNano(), s.ID) }
	all = slices.DeleteFunc(all, func(s schema.Snapshot) bool {
		session, name, after := query.Get("sandboxID"), query.Get("name"), query.Get("nextToken")
		return session != "" && s.Session != session || name != "" && !isCalled(s, name) || after != "" && place(s) >= after
	})
	slices.SortFunc(all, func(a, b schema.Snapshot) int { return strings.Compare(place(b), place(a)) })
	if len(all) > limit {
		all = all[:limit]
		w.Header().Set("X-Next-Token", place(all[limit-1]))
	}
	page := []snapshotInfo{}
	for _, s := range all {
		page = append(page, describeSnapshot(s))
	}
	return doorhttp.WriteJSON(w, http.StatusOK, page)
}

// deleteSnapshot is for a template that was not found, since the SDKs delete both by one route.
func deleteSnapshot(w http.ResponseWriter, r *http.Request, tenant door.Tenant, notFound error) error {
	found, err := findSnapshot(r.Context(), tenant, r.PathValue("id"))
	if err != nil || found.ID == "" {
		return cmp.Or(err, notFound)
	}
	if err := tenant.DeleteSnapshot(r.Context(), found.ID); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
