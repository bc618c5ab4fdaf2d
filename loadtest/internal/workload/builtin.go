package workload

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

//go:embed builtin.toml
var builtinCorpus []byte

var builtins = sync.OnceValue(func() []Case {
	cases, err := parseCorpus("builtin.toml", builtinCorpus)
	if err != nil {
		panic(err)
	}
	return cases
})

// Builtin returns the built-in workloads of a mix such as "trivial=9", "plot",
// each as many times as its weight.
func Builtin(mix ...string) ([]Case, error) {
	var known []string
	for _, c := range builtins() {
		known = append(known, c.Name)
	}
	names, err := Mix(mix, known)
	cases := make([]Case, len(names))
	for i, name := range names {
		cases[i] = builtins()[slices.Index(known, name)]
	}
	return cases, err
}

const maxWeight = 1000

// Mix expands items of the form NAME or NAME=WEIGHT into a list that holds
// each name as often as its weight says, evenly spread.
func Mix[T ~string](items []string, known []T) ([]T, error) {
	type share struct {
		name T
		at   float64
	}
	var shares []share
	for _, item := range items {
		name, written, weighted := strings.Cut(strings.TrimSpace(item), "=")
		if !slices.Contains(known, T(name)) {
			return nil, fmt.Errorf("%q is unknown; choose from %v", name, known)
		}
		weight, err := strconv.Atoi(written)
		if !weighted {
			weight = 1
		} else if err != nil || weight < 1 || weight > maxWeight {
			return nil, fmt.Errorf("%q: a weight is a whole number from 1 to %d", item, maxWeight)
		}
		for i := range weight {
			shares = append(shares, share{T(name), (float64(i) + 0.5) / float64(weight)})
		}
	}
	slices.SortStableFunc(shares, func(a, b share) int { return cmp.Compare(a.at, b.at) })
	names := make([]T, len(shares))
	for i, s := range shares {
		names[i] = s.name
	}
	return names, nil
}
