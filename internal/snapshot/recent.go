package snapshot

import (
	"slices"
	"sync"
)

// Bounds on what a Store remembers, which comes to about 30 MiB.
const (
	maxRecent     = 1024
	maxRecentRefs = 1 << 18
)

// recent remembers the snapshots that this Store last wrote or opened. One read of
// a manifest then vouches for all of its chunks, which spares a question for each.
type recent struct {
	mu sync.Mutex
	// all has the newest last.
	all  []*known
	refs int
}

// known is one such snapshot. It never changes.
type known struct {
	scope Scope
	id    string
	sum   Sum
	refs  map[Sum]ref
	// files has the cache's keys for its parts.
	files []Sum
	// broken means that one of its chunks was missing or damaged, so others may be.
	broken bool
}

func (r *recent) add(s *Snapshot)      { r.put(s, false) }
func (r *recent) distrust(s *Snapshot) { r.put(s, true) }

func (r *recent) put(s *Snapshot, broken bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.all, func(k *known) bool { return k.sum == s.head.sum })
	if i >= 0 && (r.all[i].broken || !broken) {
		if k := r.all[i]; !k.broken {
			r.all = append(slices.Delete(r.all, i, i+1), k)
		}
		return
	}
	if i >= 0 {
		r.removeLocked(i)
	}
	k := &known{scope: s.head.Scope, id: s.head.ID, sum: s.head.sum, refs: map[Sum]ref{}, broken: broken}
	for ref := range s.refs() {
		k.refs[ref.Sum] = ref
	}
	for _, rows := range s.rows {
		k.files = append(k.files, partKey(k.scope, rows))
	}
	r.all, r.refs = append(r.all, k), r.refs+len(k.refs)
	for len(r.all) > maxRecent || r.refs > maxRecentRefs && len(r.all) > 1 {
		r.removeLocked(0)
	}
}

func (r *recent) removeLocked(i int) {
	r.refs -= len(r.all[i].refs)
	r.all = slices.Delete(r.all, i, i+1)
}

// holder returns the newest snapshot that has a chunk, or nil.
func (r *recent) holder(scope Scope, sum Sum) *known {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, k := range slices.Backward(r.all) {
		if k.scope != scope {
			continue
		}
		if _, ok := k.refs[sum]; ok {
			return k
		}
	}
	return nil
}

// forget drops a snapshot that is gone, and returns the cached files that only it used.
func (r *recent) forget(scope Scope, id string) []Sum {
	// A broken one stays, since its chunks do until they are collected.
	return r.forgetIf(func(k *known) bool { return k.scope == scope && k.id == id && !k.broken })
}

func (r *recent) forgetIf(gone func(*known) bool) (files []Sum) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := len(r.all) - 1; i >= 0; i-- {
		if gone(r.all[i]) {
			files = append(files, r.all[i].files...)
			r.removeLocked(i)
		}
	}
	return slices.DeleteFunc(files, func(file Sum) bool {
		return slices.ContainsFunc(r.all, func(k *known) bool { return slices.Contains(k.files, file) })
	})
}
