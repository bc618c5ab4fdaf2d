package imagestore

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandfleet/sandfleet/internal/snapshot"
)

// collection has a tenant's image on a layer of the Fleet's, and minutes that pass at once.
type collection struct {
	*testing.T
	own, fleet Store
	image      Image
	collector  *Collector
	uses       func(*Uses)
}

func collecting(t *testing.T, test func(*collection)) {
	overFleet(t) // The codecs make their channels at first use, which must be outside the bubble.
	synctest.Test(t, func(t *testing.T) {
		c := &collection{T: t, uses: func(*Uses) {}}
		c.own, c.fleet, c.image = overFleet(t)
		c.collector = &Collector{
			Snapshots: c.own.Snapshots, Tier: scope.Tier, Round: time.Minute,
			Owners: func(context.Context) ([]string, error) { return []string{scope.Tenant, Fleet}, nil },
			Uses: func(context.Context) (*Uses, error) {
				uses := NewUses()
				c.uses(uses)
				return uses, nil
			},
		}
		test(c)
	})
}

func (c *collection) named(u *Uses) { u.Image(scope.Tenant, c.image.Digest) }

// after lets rounds pass, and checks how many snapshots are left.
func (c *collection) after(rounds int, uses func(*Uses), left int) {
	c.Helper()
	if c.uses = uses; uses == nil {
		c.uses = func(*Uses) {}
	}
	for range rounds {
		_, err := c.collector.Collect(c.Context())
		must(c.T, err)
		time.Sleep(time.Minute)
	}
	all, err := c.collector.manifests(c.Context())
	if must(c.T, err); len(all) != left {
		c.Fatalf("%d snapshots are left, want %d: %v", len(all), left, all)
	}
}

func (c *collection) put(m snapshot.Manifest) {
	_, _, err := c.own.Snapshots.Begin(scope).Commit(c.Context(), m)
	must(c.T, err)
}

func TestAnImageGoesSoonAfterItsName(t *testing.T) {
	collecting(t, func(c *collection) {
		c.after(70, c.named, 3)
		c.after(5, nil, 3)
		c.after(2, nil, 0)
	})
}

func TestAnUploadHasAnHourToBeNamed(t *testing.T) {
	collecting(t, func(c *collection) {
		c.after(59, nil, 3)
		c.after(3, nil, 0)
	})
}

func TestASharedLayerStaysForTheImageThatIsLeft(t *testing.T) {
	collecting(t, func(c *collection) {
		base, err := c.fleet.PutImage(c.Context(), configOf(nil, c.image.Config.RootFS.DiffIDs[0]), nil)
		must(c.T, err)
		c.after(1, func(u *Uses) { c.named(u); u.Image(Fleet, base.Digest) }, 4)
		c.after(10, c.named, 3)
		must(c.T, c.own.Keep(c.Context(), c.image, func(int64) error { return nil }))
	})
}

func TestSnapshotsAndCachedStepsKeepWhatTheyNeed(t *testing.T) {
	collecting(t, func(c *collection) {
		c.put(snapshot.Manifest{ID: "np-taken", ImageOwner: scope.Tenant, ImageDigest: c.image.Digest})
		c.put(snapshot.Manifest{ID: StepPrefix + "stage", Labels: map[string]string{LayerLabel: programs(c.T, c.own, "built").String()}})
		held := func(u *Uses) { u.Steps(scope.Tenant, []string{StepPrefix + "stage"}) }
		c.after(70, held, 6)
		must(c.T, c.own.Snapshots.Delete(c.Context(), scope, "np-taken"))
		c.after(7, held, 2)
		c.after(7, nil, 0)
	})
}

func TestWorkThatCouldHaveNamedAnImageKeepsIt(t *testing.T) {
	collecting(t, func(c *collection) {
		c.after(1, c.named, 3)
		accepted := time.Now()
		c.after(100, func(u *Uses) { u.Busy(scope.Tenant, accepted) }, 3)
		// Another tenant can have named only the Fleet's.
		c.after(1, func(u *Uses) { u.Busy("other", accepted) }, 1)
		c.after(1, func(u *Uses) { u.Busy(scope.Tenant, time.Now()) }, 0)
	})
}

func TestNamingAnImageAsItIsCollected(t *testing.T) {
	for _, first := range []string{"name", "collector"} {
		collecting(t, func(c *collection) {
			c.after(1, c.named, 3)
			c.after(5, nil, 3)
			time.Sleep(time.Second)
			var calls []string
			kept := make(chan error, 1)
			keep := func(name func()) {
				kept <- c.own.Keep(c.Context(), c.image, func(int64) error { name(); return nil })
			}
			c.uses = func(u *Uses) {
				if slices.Contains(calls, "name") {
					c.named(u)
				}
				if calls = append(calls, "uses"); first == "collector" && len(calls) == 2 {
					go keep(func() {})
					synctest.Wait()
				}
			}
			if first == "name" {
				// It has seen the layers, and only then does the collector find them unused.
				go keep(func() { time.Sleep(time.Second); calls = append(calls, "name") })
				synctest.Wait()
			}
			_, err := c.collector.Collect(c.Context())
			must(c.T, err)
			if err := <-kept; first == "name" {
				must(c.T, err)
				c.after(10, c.named, 3)
			} else if !errors.Is(err, snapshot.ErrNotFound) {
				t.Errorf("an image that had lost a layer was named, with error %v", err)
			}
		})
	}
}
