package main

import "fmt"

// verdict is the first way in which a job or a session failed the drill.
type verdict struct {
	// failure is empty for one that is fine so far.
	failure, problem string
}

func (v *verdict) fail(failure, format string, args ...any) {
	if v.failure == "" {
		v.failure, v.problem = failure, fmt.Sprintf(format, args...)
	}
}

// findings counts failures by kind, and keeps the first few of each.
type findings struct {
	counts   map[string]int
	examples []error
}

func (f *findings) add(name string, v verdict) {
	const examples = 10
	if v.failure == "" {
		return
	}
	if f.counts == nil {
		f.counts = map[string]int{}
	}
	if f.counts[v.failure]++; f.counts[v.failure] <= examples {
		f.examples = append(f.examples, fmt.Errorf("%s %s: %s", name, v.failure, v.problem))
	}
}

func (f *findings) tally(kinds ...string) (text string) {
	for i, kind := range kinds {
		if i > 0 {
			text += ", "
		}
		text += fmt.Sprint(f.counts[kind], " ", kind)
	}
	return text
}
