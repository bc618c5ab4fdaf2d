package cpu

import (
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
)

// A sandbox is made before its tenant is known, and a cgroup cannot be given another
// parent. So all are siblings, and their weights are kept at what a hierarchy of class
// and tenant would give them. The unit of weight is that of a job with one processor.
const (
	// sessionsWeight is what all sessions together have, for each processor. No one has more than mostSessionWeight.
	sessionsWeight, mostSessionWeight = 1.0 / 8, 1.0 / 4

	reviewEvery = 250 * time.Millisecond
	// A sandbox is busy for busyFor after a review that found it to have used busyUse.
	busyUse, busyFor = reviewEvery / 100, 2 * time.Second
	// tolerance is how far off a weight may be before it is written again.
	tolerance = 0.2
)

// Owner is whom a sandbox computes for.
type Owner struct {
	Tenant  string
	Session bool
}

// Share is one sandbox's part of the processors. The nil one does nothing.
type Share struct {
	owner Owner
	group *cgroup.Group
	tree  string
	cpus  float64

	// The rest is under the ledger's lock.
	weight    float64
	used      time.Duration
	busyUntil time.Time
	lifted    int
}

// ledger holds the shares of all tiers and images, since they have the same processors.
var ledger = struct {
	sync.Mutex
	shares map[*Share]bool
	// lowered holds the weight of each tree that has less than 1.
	lowered map[string]treeWeight
	// reviewing is set while a review is due, and contested if the last balance found a busy session.
	reviewing, contested bool
}{shares: map[*Share]bool{}, lowered: map[string]treeWeight{}}

type treeWeight struct {
	member *cgroup.Group
	weight float64
}

// Claim gives a sandbox its share until Release. It returns nil for one with no cgroup.
func Claim(in Place, owner Owner, cpus float64) *Share {
	if in.Group == nil {
		return nil
	}
	s := &Share{owner: owner, group: in.Group, tree: in.Group.Tree(), cpus: min(max(cpus, 1), processors()), weight: 1}
	ledger.Lock()
	defer ledger.Unlock()
	if ledger.shares[s] = true; owner.Session || ledger.contested {
		balance()
	} else {
		s.weigh(s.cpus)
	}
	if !ledger.reviewing {
		ledger.reviewing = true
		time.AfterFunc(reviewEvery, review)
	}
	return s
}

// Wake counts a sandbox as busy before a review has seen it compute.
func (s *Share) Wake() {
	if s == nil {
		return
	}
	ledger.Lock()
	defer ledger.Unlock()
	now := time.Now()
	idle := !s.busy(now)
	if s.busyUntil = now.Add(busyFor); idle {
		balance()
	}
}

// Lift gives a sandbox a job's weight until lower is called, for work that the platform does in it.
func (s *Share) Lift() (lower func()) {
	if s == nil {
		return func() {}
	}
	change := func(by int) {
		ledger.Lock()
		defer ledger.Unlock()
		s.lifted += by
		balance()
	}
	change(1)
	return sync.OnceFunc(func() { change(-1) })
}

// Release leaves a sandbox with a job's weight, since its processes must run in order to die.
func (s *Share) Release() {
	if s == nil {
		return
	}
	ledger.Lock()
	defer ledger.Unlock()
	if ledger.shares[s] {
		delete(ledger.shares, s)
		s.weigh(max(s.weight, 1))
	}
}

func processors() float64 { return float64(min(runtime.GOMAXPROCS(0), runtime.NumCPU())) }

func (s *Share) busy(now time.Time) bool { return now.Before(s.busyUntil) }

func (s *Share) weigh(weight float64) {
	if !near(s.weight, weight) {
		s.weight = weight
		_ = s.group.Weigh(weight) // Its sandbox may have died.
	}
}

func near(a, b float64) bool { return math.Abs(a-b) <= tolerance*min(a, b) }

// review finds out which sandboxes compute, for as long as there are any.
func review() {
	ledger.Lock()
	defer ledger.Unlock()
	until := time.Now().Add(busyFor)
	for s := range ledger.shares {
		if used, err := s.group.Used(); err == nil {
			if s.used > 0 && used-s.used >= busyUse {
				s.busyUntil = until
			}
			s.used = used
		}
	}
	balance()
	if ledger.reviewing = len(ledger.shares) > 0; ledger.reviewing {
		time.AfterFunc(reviewEvery, review)
	}
}

// demand adds up the cpus of an owner's sandboxes.
type demand struct{ all, busy float64 }

func balance() {
	now, demands, busyTenants := time.Now(), map[Owner]demand{}, 0.0
	for s := range ledger.shares {
		d := demands[s.owner]
		if d.all += s.cpus; s.busy(now) {
			if s.owner.Session && d.busy == 0 {
				busyTenants++
			}
			d.busy += s.cpus
		}
		demands[s.owner] = d
	}
	ledger.contested = busyTenants > 0
	trees := map[string]treeWeight{}
	for s := range ledger.shares {
		s.weigh(s.due(demands[s.owner], busyTenants, s.busy(now)))
		if s.tree != "" && (s.busy(now) || !s.owner.Session || s.lifted > 0) {
			trees[s.tree] = treeWeight{s.group, trees[s.tree].weight + s.weight}
		}
	}
	balanceTrees(trees)
}

// due returns the weight that a sandbox is to have. An idle session has what it would if all
// of its tenant's woke together, so that waking them gains nothing.
func (s *Share) due(owner demand, busyTenants float64, busy bool) float64 {
	switch {
	case s.lifted > 0 || !s.owner.Session && !busy:
		return s.cpus
	case !s.owner.Session:
		// A worker admits one job more than it has processors, but jobs that slept can wake together.
		return s.cpus * min((processors()+1)/owner.busy, 1)
	case owner.busy == 0:
		busyTenants++
	}
	among := owner.all
	if busy {
		among = owner.busy
	}
	return s.cpus * min(sessionsWeight*processors()/busyTenants/among, mostSessionWeight)
}

// balanceTrees keeps the sessions of one tier from crowding out the jobs of another. The
// heaviest tree keeps the weight that it was made with, so the worker's own part never shrinks.
func balanceTrees(trees map[string]treeWeight) {
	var heaviest float64
	for _, tree := range trees {
		heaviest = max(heaviest, tree.weight)
	}
	for dir, old := range ledger.lowered {
		if tree, active := trees[dir]; !active || near(tree.weight, heaviest) {
			_ = old.member.WeighTree(1) // Its driver may have closed.
			delete(ledger.lowered, dir)
		}
	}
	for dir, tree := range trees {
		if tree.weight /= heaviest; !near(tree.weight, 1) && !near(tree.weight, ledger.lowered[dir].weight) {
			_ = tree.member.WeighTree(tree.weight)
			ledger.lowered[dir] = tree
		}
	}
}
