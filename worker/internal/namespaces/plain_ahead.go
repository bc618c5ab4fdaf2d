package namespaces

// mostAhead bounds a template's waiting forks that fetch pages, since each holds some MiB more for it.
const mostAhead = 4

// fetchesAhead reports whether the sandbox's first fork is to fetch its pages. A sampler would count them as the program's.
func (p *Plain) fetchesAhead(t *template) bool {
	if !p.host.FetchAhead || p.group == nil {
		return false
	}
	if t.ahead.Add(1) > mostAhead {
		t.ahead.Add(-1)
		return false
	}
	p.ahead.Store(t)
	return true
}

func (p *Plain) leaveLine() {
	if t := p.ahead.Swap(nil); t != nil {
		t.ahead.Add(-1)
	}
}
