package queue

import (
	"math"
	"math/bits"
	"slices"
	"sync"
)

const (
	placeBits = 32 - termBits
	blockSize = 1 << placeBits
)

// places is a set of places in a block.
type places [blockSize / 64]uint64

func (p *places) add(place uint64)      { p[place/64] |= 1 << (place % 64) }
func (p *places) remove(place uint64)   { p[place/64] &^= 1 << (place % 64) }
func (p *places) has(place uint64) bool { return p[place/64]&(1<<(place%64)) != 0 }

func (p *places) keep(other places) {
	for i := range p {
		p[i] &= other[i]
	}
}

func (p *places) all(yield func(uint64) bool) {
	for i, word := range p {
		for ; word != 0; word &= word - 1 {
			if !yield(uint64(i*64 + bits.TrailingZeros64(word))) {
				return
			}
		}
	}
}

// block holds the rows of blockSize sequence numbers in a row. Its index's lock guards it.
type block struct {
	// base is the first of the numbers.
	base uint64
	// count is that of known, and oldest and newest bound created.
	count          int
	oldest, newest int64
	// stored is a time by which every message before the block was stored.
	stored int64
	// postings holds each term of each row, above the row's place.
	postings []uint32
	sorted   bool
	created  []int64
	// known has the messages that have been accounted for, and listed those that are executions.
	known, listed places
	// reading is held while the others are read.
	reading sync.Mutex
}

func newBlock(base uint64) *block {
	return &block{base: base, oldest: math.MaxInt64, stored: math.MaxInt64}
}

func (b *block) size() int64 { return int64(8*cap(b.created) + 4*cap(b.postings)) }

func (b *block) add(r row) {
	place := r.seq - b.base
	if b.known.has(place) {
		return
	}
	b.known.add(place)
	if b.count++; r.created > 0 {
		if b.created == nil {
			b.created = make([]int64, blockSize)
		}
		b.listed.add(place)
		b.created[place], b.oldest, b.newest, b.sorted = r.created, min(b.oldest, r.created), max(b.newest, r.created), false
		for _, t := range r.terms {
			b.postings = append(b.postings, uint32(t)<<placeBits|uint32(place))
		}
	}
	if b.count == blockSize {
		b.postings = slices.Clone(b.postings) // It has room to spare.
		b.sort()
	}
}

func (b *block) sort() {
	if !b.sorted {
		slices.Sort(b.postings)
		b.sorted = true
	}
}

// gaps returns the numbers from first to last that are not known.
func (b *block) gaps(first, last uint64) (gaps []uint64) {
	for seq := max(b.base, first); seq <= min(b.base+blockSize-1, last); seq++ {
		if !b.known.has(seq - b.base) {
			gaps = append(gaps, seq)
		}
	}
	return gaps
}

// from returns the postings from a term's first on.
func (b *block) from(t term) []uint32 {
	b.sort()
	i, _ := slices.BinarySearch(b.postings, uint32(t)<<placeBits)
	return b.postings[i:]
}

func (b *block) lacks(t term) bool {
	rest := b.from(t)
	return len(rest) == 0 || term(rest[0]>>placeBits) != t
}

// mayMatch is false only if matching would find nothing.
func (b *block) mayMatch(all, oneOf []term) bool {
	return !slices.ContainsFunc(all, b.lacks) && (len(oneOf) == 0 || slices.ContainsFunc(oneOf, func(t term) bool { return !b.lacks(t) }))
}

// matching returns the rows that have all of some terms, and one of the others if there are any.
func (b *block) matching(all, oneOf []term) places {
	found := b.listed
	for _, t := range all {
		found.keep(b.having(t))
	}
	if len(oneOf) > 0 {
		found.keep(b.having(oneOf...))
	}
	return found
}

func (b *block) having(terms ...term) (found places) {
	for _, t := range terms {
		for _, posting := range b.from(t) {
			if term(posting>>placeBits) != t {
				break
			}
			found.add(uint64(posting % blockSize))
		}
	}
	return found
}
