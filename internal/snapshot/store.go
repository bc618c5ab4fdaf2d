package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// DefaultCacheBytes is the size of a cache that is given none.
	DefaultCacheBytes = 8 << 30
	// parallel is how many calls to the back end one operation makes at once.
	parallel = 8
	// maxUploads bounds the chunks that all writers together hold in memory.
	maxUploads = 4 * parallel
)

// Options configures a Store.
type Options struct {
	// CacheDir is a folder that no other Store uses. What an earlier Store left
	// in it is deleted. Without one nothing is cached, and File fails.
	CacheDir string
	// CacheBytes bounds the cache, but for files in use. Zero means DefaultCacheBytes.
	CacheBytes int64
}

// Store keeps snapshots in a back end, which many Stores may share. It is safe
// for concurrent use, and has nothing to close.
type Store struct {
	backend Backend
	cache   *cache
	uploads chan struct{}
	recent  recent
	meters  meters
	garbage garbage
	// measures holds a measure for each Scope.
	measures sync.Map
}

// New returns a Store. It makes no call to the back end.
func New(backend Backend, o Options) (*Store, error) {
	c, err := newCache(o.CacheDir, cmp.Or(o.CacheBytes, DefaultCacheBytes))
	if err != nil {
		return nil, fmt.Errorf("prepare the snapshot cache: %w", err)
	}
	return &Store{backend: backend, cache: c, uploads: make(chan struct{}, maxUploads)}, nil
}

// Get opens a snapshot. It reads the manifest from the back end, and the rest
// from the cache if it is there.
func (s *Store) Get(ctx context.Context, scope Scope, id string) (*Snapshot, error) {
	h, err := s.liveHead(ctx, scope, id)
	if err != nil {
		return nil, err
	}
	snap, err := s.load(ctx, h)
	if err != nil {
		return nil, err
	}
	s.recent.add(snap)
	return snap, nil
}

// Describe returns only a snapshot's manifest.
func (s *Store) Describe(ctx context.Context, scope Scope, id string) (Manifest, error) {
	h, err := s.liveHead(ctx, scope, id)
	return h.Manifest, err
}

// Delete removes a snapshot, if it is there. Its chunks stay until Collect.
func (s *Store) Delete(ctx context.Context, scope Scope, id string) error {
	if err := scope.check(); err != nil || !plain(id) {
		return err
	}
	if err := s.backend.Delete(ctx, scope.key(Manifests, id)); err != nil {
		return fmt.Errorf("delete snapshot %q: %w", id, err)
	}
	s.cache.drop(s.recent.forget(scope, id))
	return nil
}

// List returns a scope's snapshots, newest first. One whose manifest cannot be
// understood has only its ID and Scope, so that it can still be deleted.
func (s *Store) List(ctx context.Context, scope Scope) ([]Manifest, error) {
	ids, err := s.ids(ctx, scope)
	if err != nil {
		return nil, err
	}
	all := make([]Manifest, len(ids))
	err = each(ctx, len(ids), func(ctx context.Context, i int) error {
		h, err := s.liveHead(ctx, scope, ids[i])
		if all[i] = h.Manifest; unreadable(err) {
			all[i] = Manifest{ID: ids[i], Scope: scope}
		} else if !errors.Is(err, ErrNotFound) {
			return err
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(m Manifest) bool { return m.ID == "" })
	slices.SortFunc(all, func(a, b Manifest) int {
		return cmp.Or(time.Time.Compare(b.CreatedAt, a.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return all, nil
}

func (s *Store) ids(ctx context.Context, scope Scope) ([]string, error) {
	if err := scope.check(); err != nil {
		return nil, err
	}
	keys, err := s.backend.List(ctx, scope, Manifests)
	if err != nil {
		return nil, fmt.Errorf("list snapshots: %w", err)
	}
	var ids []string
	for _, key := range keys {
		if plain(key.Name) {
			ids = append(ids, key.Name)
		}
	}
	return ids, nil
}

func (s *Store) readHead(ctx context.Context, scope Scope, id string) (h head, err error) {
	if err := scope.check(); err != nil {
		return head{}, err
	}
	if !plain(id) {
		return head{}, about(id, ErrNotFound)
	}
	key := scope.key(Manifests, id)
	data, err := s.backend.Get(ctx, key)
	if err == nil {
		h, err = decodeHead(key, data)
	}
	return h, about(id, err)
}

func (s *Store) liveHead(ctx context.Context, scope Scope, id string) (head, error) {
	h, err := s.readHead(ctx, scope, id)
	if err == nil && h.expired() {
		return head{}, about(id, ErrNotFound)
	}
	return h, err
}

// about adds a snapshot's id to an error, if there is one.
func about(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("snapshot %q: %w", id, err)
}

func broken(err error) bool     { return errors.Is(err, ErrDamaged) || errors.Is(err, ErrMissing) }
func unreadable(err error) bool { return broken(err) || errors.Is(err, ErrNewer) }

// each calls do for 0 to n-1, several at a time, until one fails.
func each(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i := 0; i < n && inner.Err() == nil; i++ {
		group.Go(func() error { return do(inner, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
