package e2bapi

import (
	"context"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// maxBuilds is how many one tenant may have under way on one dispatcher.
const maxBuilds = 256

var errStopping = schema.Errorf(schema.CodeUnavailable, "the build's dispatcher is shutting down; run the build again")

// background holds the builds, which outlive the calls that start them but not the dispatcher.
type background struct {
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	byTenant map[string]int
}

func newBackground() *background {
	b := &background{byTenant: map[string]int{}}
	b.life, b.end = context.WithCancel(context.Background())
	return b
}

// admit returns the context of a build, which has the call's trace. Call done at the build's end.
func (b *background) admit(call context.Context, tenant string) (_ context.Context, done func(), _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life.Err() != nil {
		return nil, nil, errStopping
	}
	if b.byTenant[tenant] >= maxBuilds {
		refusal := schema.Errorf(schema.CodeQueueFull, "%d of the tenant's templates are being built; try again when one has ended", maxBuilds)
		refusal.RetryAfter = 5 * time.Second
		return nil, nil, refusal
	}
	b.byTenant[tenant]++
	b.running.Add(1)
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(call))
	forget := context.AfterFunc(b.life, func() { cancel(errStopping) })
	return ctx, func() {
		forget()
		cancel(nil)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.byTenant[tenant]--
		b.running.Done()
	}, nil
}

// stop ends every build, and returns once each has recorded that, or has given up.
func (b *background) stop() {
	b.mu.Lock()
	b.end()
	b.mu.Unlock()
	b.running.Wait()
}
