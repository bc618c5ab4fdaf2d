package workload

import (
	"cmp"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// Job is one run of a case, ready to send.
type Job struct {
	Name string
	// Tier is empty when the fleet chooses.
	Tier schema.Tier
	Body json.RawMessage
	// Timeout is how long a working fleet may take to answer.
	Timeout time.Duration

	expect *expectation
	within time.Duration
	// printed holds the outputs of the runs that must differ from this one.
	printed *sync.Map
}

// Source hands out jobs for ever: its cases in order, again and again. It is
// safe for concurrent use.
type Source struct {
	mu     sync.Mutex
	jobs   []map[schema.Tier]Job
	tiers  []schema.Tier
	random *rand.Rand

	current  Job
	runsLeft int
	begun    int
	pass     int
}

// NewSource deals cases out over tiers; a tier that is listed twice gets twice
// the share. A case that names a tier keeps it. slow stretches time limits.
func NewSource(cases []Case, tiers []schema.Tier, slow float64) *Source {
	s := &Source{tiers: slices.Clone(tiers), random: rand.New(rand.NewPCG(1, 1))}
	if len(tiers) == 0 {
		s.tiers = []schema.Tier{""}
	}
	// Bodies are encoded ahead, to leave the processor to the fleet under test.
	distinct := slices.Compact(slices.Sorted(slices.Values(s.tiers)))
	for _, c := range cases {
		byTier := map[schema.Tier]Job{}
		for _, tier := range distinct {
			byTier[tier] = c.job(tier, slow)
		}
		s.jobs = append(s.jobs, byTier)
		s.pass += c.expect.runs
	}
	return s
}

// Pass returns how many jobs it takes to go through the cases once.
func (s *Source) Pass() int { return s.pass }

// Next returns the next job.
func (s *Source) Next() Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runsLeft == 0 {
		turn := s.begun % len(s.tiers)
		if turn == 0 {
			// In a fixed order, a case could meet the same tier on every pass.
			s.random.Shuffle(len(s.tiers), func(i, j int) { s.tiers[i], s.tiers[j] = s.tiers[j], s.tiers[i] })
		}
		s.current = s.jobs[s.begun%len(s.jobs)][s.tiers[turn]]
		s.current.printed = new(sync.Map)
		s.runsLeft = s.current.expect.runs
		s.begun++
	}
	s.runsLeft--
	return s.current
}

func (c Case) job(tier schema.Tier, slow float64) Job {
	request := maps.Clone(c.request)
	if _, own := request["tier"]; !own && tier != "" {
		request["tier"] = encode(tier)
	}
	timeoutMS := float64(get[schema.Limits](request, "limits").Or(schema.DefaultLimits()).TimeoutMS) * slow
	if slow != 1 {
		limits := object{}
		maps.Copy(limits, get[object](request, "limits"))
		limits["timeout_ms"] = encode(int64(timeoutMS))
		request["limits"] = encode(limits)
	}
	queueMS := cmp.Or(get[float64](request, "queue_timeout_ms"), schema.DefaultQueueTimeoutMS)
	programs := max(1, len(get[[]json.RawMessage](request, "cases")))
	job := Job{
		Name:    c.Name,
		Body:    encode(request),
		Timeout: milliseconds(max(0, queueMS)+max(0, timeoutMS)*float64(programs)) + time.Minute,
		expect:  &c.expect,
		within:  milliseconds(c.expect.withinMS * slow),
	}
	if tier := get[schema.Tier](request, "tier"); slices.Contains(schema.Tiers(), tier) {
		job.Tier = tier
	}
	return job
}

// milliseconds stops at a year, so that an absurd limit cannot overflow.
func milliseconds(ms float64) time.Duration {
	return time.Duration(min(ms*float64(time.Millisecond), float64(365*24*time.Hour)))
}
