package egress

import (
	"slices"
	"sync"
)

// Report lists endpoints as "host:port", each once, in the order first seen.
// A list that overflowed ends with "(more)".
type Report struct {
	// Contacted are those that the proxy connected to.
	Contacted []string
	// Refused are those for which a rule or a cap stopped a request.
	Refused []string
}

// maxListed keeps a program from filling the worker's memory or its audit log.
const maxListed = 256

// Report returns what happened since Open or the last TakeReport.
func (p *Proxy) Report() Report {
	p.ledger.mu.Lock()
	defer p.ledger.mu.Unlock()
	return Report{Contacted: slices.Clone(p.ledger.Contacted), Refused: slices.Clone(p.ledger.Refused)}
}

// TakeReport is Report, and starts the lists again, as for a session's next cell.
func (p *Proxy) TakeReport() Report {
	p.ledger.mu.Lock()
	defer p.ledger.mu.Unlock()
	report := p.ledger.Report
	p.ledger.Report = Report{}
	return report
}

type ledger struct {
	mu sync.Mutex
	Report
}

func (l *ledger) contacted(endpoint string) { l.add(&l.Contacted, endpoint) }

func (l *ledger) refused(endpoint string) { l.add(&l.Refused, endpoint) }

func (l *ledger) add(list *[]string, endpoint string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(*list) >= maxListed && !slices.Contains(*list, endpoint) {
		endpoint = "(more)"
	}
	if !slices.Contains(*list, endpoint) {
		*list = append(*list, endpoint)
	}
}
