package queue

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"iter"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/schema"
)

// Whoever writes to a results stream notes a row for each message, and stores them there by the
// thousand, as a leaf. Leaves only spare dispatchers the reading of those messages: what no leaf
// covers, such as the latest results, those of an earlier release or of a worker that died, is read.
const (
	// leavesTenant is where among the results the leaves lie. No tenant can have that name.
	leavesTenant = "_index"
	// A leaf is written once it has leafBytes, or its first row has waited for leafWait.
	leafBytes = 24 << 10
	leafWait  = 30 * time.Second
)

// row is what an index knows of one message.
type row struct {
	seq uint64
	// created is in nanoseconds, or zero if the message is nothing to list.
	created int64
	terms   []term
}

// term is the hash of something to filter by. Only its low termBits count.
type term uint32

const termBits = 22

func termOf(kind byte, text string) term {
	return term(crc32.ChecksumIEEE(append([]byte{kind}, text...)) & (1<<termBits - 1))
}

func statusTerm(status schema.Status) term { return termOf('v', string(status)) }

// termsOf leaves out those that are empty.
func termsOf(tenant, session string, labels map[string]string) []term {
	terms := make([]term, 0, 3+len(labels))
	if tenant != "" {
		terms = append(terms, termOf('t', tenant))
	}
	if session != "" {
		terms = append(terms, termOf('s', session))
	}
	for key, value := range labels {
		terms = append(terms, termOf('l', key+"="+value))
	}
	return terms
}

func rowOf(e schema.Execution) row {
	return row{created: e.CreatedAt.UnixNano(), terms: append(termsOf(e.Tenant, e.Session, e.Labels), statusTerm(e.Status))}
}

func (r row) appendTo(leaf []byte) []byte {
	leaf = binary.AppendUvarint(leaf, r.seq)
	leaf = binary.AppendUvarint(leaf, uint64(r.created))
	leaf = binary.AppendUvarint(leaf, uint64(len(r.terms)))
	for _, t := range r.terms {
		leaf = binary.AppendUvarint(leaf, uint64(t))
	}
	return leaf
}

// maxTerms is more than any execution has.
const maxTerms = 256

// rowsIn ends at the first row that is not whole. Each row's terms last until the next.
func rowsIn(leaf []byte) iter.Seq[row] {
	return func(yield func(row) bool) {
		whole := true
		number := func() uint64 {
			n, size := binary.Uvarint(leaf)
			whole, leaf = whole && size > 0, leaf[max(size, 0):]
			return n
		}
		var r row
		for len(leaf) > 0 {
			r.seq, r.created, r.terms = number(), int64(number()), r.terms[:0]
			count := number()
			for range min(count, maxTerms) {
				r.terms = append(r.terms, term(number()&(1<<termBits-1)))
			}
			if !whole || count > maxTerms || !yield(r) {
				return
			}
		}
	}
}

// leaves holds the rows that this process has yet to store.
type leaves struct {
	mu   sync.Mutex
	open map[partition]*leaf
}

type leaf struct {
	rows  []byte
	timer *time.Timer
	// connection is that on which it was begun. Another may lead to a new stream, with other numbers.
	connection uint64
}

// noteRow never waits for a write.
func (s *store) noteRow(p partition, r row) {
	s.leaves.mu.Lock()
	defer s.leaves.mu.Unlock()
	l := s.leaves.open[p]
	if l == nil {
		if l = (&leaf{connection: s.Connections()}); s.leaves.open == nil {
			s.leaves.open = map[partition]*leaf{}
		}
		s.leaves.open[p], l.timer = l, time.AfterFunc(leafWait, func() { s.writeLeaf(p, l) })
	}
	if l.rows = r.appendTo(l.rows); len(l.rows) >= leafBytes {
		if delete(s.leaves.open, p); l.timer.Stop() {
			go s.writeLeaf(p, l)
		}
	}
}

func (s *store) writeLeaf(p partition, l *leaf) {
	s.leaves.mu.Lock()
	if s.leaves.open[p] == l {
		delete(s.leaves.open, p)
	}
	s.leaves.mu.Unlock()
	if l.connection == s.Connections() && s.Connected() {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
		defer cancel()
		// Without it, the results are read instead.
		_, _ = s.publish(ctx, &nats.Msg{Subject: p.subject("results", leavesTenant, randomHex(16)), Data: pack(struct{}{}, l.rows)})
	}
}
