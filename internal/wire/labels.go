package wire

import (
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// SessionFilter selects the sessions that have all of its labels.
type SessionFilter struct {
	Labels map[string]string `json:"labels,omitempty"`
}

// Select returns the answer that lists those of the sessions that match.
func (f SessionFilter) Select(sessions []schema.Session) SessionList {
	list := SessionList{Sessions: []schema.Session{}}
	for _, s := range sessions {
		if f.matches(s) {
			list.Sessions = append(list.Sessions, s)
		}
	}
	return list
}

func (f SessionFilter) matches(s schema.Session) bool {
	for key, want := range f.Labels {
		if value, ok := s.Labels[key]; !ok || value != want {
			return false
		}
	}
	return true
}

// ParseLabels reads labels that are each written KEY=VALUE. It returns nil for none.
func ParseLabels(pairs []string) (map[string]string, error) { return ParsePairs("label", pairs) }

// ParsePairs is ParseLabels for any field.
func ParsePairs(field string, pairs []string) (map[string]string, error) {
	if len(pairs) == 0 {
		return nil, nil
	}
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, Invalid(field, "%s is %.50q; write it as KEY=VALUE", field, pair)
		}
		if _, twice := labels[key]; twice {
			return nil, Invalid(field, "%s has the key %.50q twice; keep one", field, key)
		}
		labels[key] = value
	}
	return labels, nil
}
