package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// cellCode counts in a variable, appends its number and the count to a file, and
// prints the file. Python heeds no interrupt between the count and the write.
const cellCode = `import os, time
count, file = globals().get("count", 0), os.open("cells", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
os.write(file, b"%d %%d\n" %% (count := count + 1))
os.close(file)
time.sleep(%g)
with open("cells") as file:
    print(file.read(), end="")
`

// The ways in which a session can fail the drill, besides lost and wrong.
const (
	lostInDrain = "set back with no death"
	lostUntold  = "set back further than it said"
	lostTooMuch = "set back beyond the interval"
	twoPlaces   = "run twice"
)

// saveAllowance is added to the interval, since on a busy machine a save waits for its turn.
const saveAllowance = 10 * time.Second

// line is one cell's mark in a session's file.
type line struct{ cell, count int }

// answer says who told the caller that a cell had run, and when.
type answer struct {
	worker string
	at     time.Time
}

// session is all that the fleet has said about one session.
type session struct {
	verdict
	id       string
	interval time.Duration
	deaths   *deaths

	// file is what the last answer showed.
	file    []line
	last    answer
	answers map[int]answer
	// doubtful holds the cells that broke off. Each may yet show in the file, once.
	doubtful map[int]bool
	// restored is the earliest that any result has told of since the last answer.
	restored *schema.Restored

	moves, recoveries, cellsLost int
	// worstLoss is the longest time from the first to the last answer that one death undid.
	worstLoss time.Duration
}

func newSession(id string, interval time.Duration, deaths *deaths) *session {
	return &session{id: id, interval: interval, deaths: deaths, answers: map[int]answer{}, doubtful: map[int]bool{}}
}

// request mixes quick cells with some that a fault is likely to catch running.
func (s *session) request(cell int, slow bool) schema.Request {
	sleep := 0.0
	if slow {
		sleep = 0.5
	}
	return schema.Request{Code: fmt.Sprintf(cellCode, cell, sleep), IdempotencyKey: fmt.Sprint(s.id, "-", cell)}
}

// settle takes in a cell's result. It reports whether the variable started over,
// which is for the caller to judge.
func (s *session) settle(cell int, result schema.Result, at time.Time) (forgot bool) {
	if told := result.Restored; told != nil && (s.restored == nil || told.TakenAt.Before(s.restored.TakenAt)) {
		s.restored = told
	}
	switch file, ok := parseFile(result.Stdout); {
	case result.Status == schema.StatusLost && !s.deaths.since(s.last):
		s.fail(lostInDrain, "cell %d was %s", cell, describe(result))
	case result.Status == schema.StatusLost, result.Status == schema.StatusCanceled:
		s.doubtful[cell] = true
	case result.Status != schema.StatusOK || !ok || len(file) == 0 || file[len(file)-1].cell != cell:
		s.fail(wrong, "cell %d was %s", cell, describe(result))
	default:
		forgot = s.compare(file)
		if s.last.worker != "" && s.last.worker != result.Worker {
			s.moves++
		}
		if s.restored != nil {
			s.recoveries++
		}
		s.file, s.restored, s.last = file, nil, answer{result.Worker, at}
		s.answers[cell] = s.last
	}
	return forgot
}

// compare holds a file, whose last line is the cell that showed it, to the one before.
func (s *session) compare(file []line) (forgot bool) {
	kept := 0
	for kept < min(len(s.file), len(file)-1) && s.file[kept] == file[kept] {
		kept++
	}
	for i := kept; i < len(file); i++ {
		if i < len(file)-1 && !s.doubtful[file[i].cell] {
			s.fail(twoPlaces, "cell %d appeared again: %v became %v", file[i].cell, s.file[kept:], file[kept:])
		}
		delete(s.doubtful, file[i].cell)
		switch {
		case i == 0 && file[i].count == 1, i > 0 && file[i].count == file[i-1].count+1:
		case file[i].count == 1:
			forgot = true
		default:
			s.fail(wrong, "its variable and its file disagree: %v", file[max(i-1, 0):i+1])
		}
	}
	s.judgeLoss(s.file[kept:])
	return forgot
}

func (s *session) judgeLoss(gone []line) {
	gone = slices.DeleteFunc(slices.Clone(gone), func(l line) bool { return s.answers[l.cell].at.IsZero() })
	if len(gone) == 0 {
		return
	}
	oldest := s.answers[gone[0].cell]
	what := fmt.Sprintf("%d cells are gone, from cell %d, which %s answered at %s", len(gone), gone[0].cell, oldest.worker, clock(oldest.at))
	switch span := s.last.at.Sub(oldest.at); {
	case !s.deaths.since(s.last):
		s.fail(lostInDrain, "%s", what)
	case s.restored == nil:
		s.fail(lostUntold, "%s, and no result has restored", what)
	case oldest.at.Before(s.restored.TakenAt):
		s.fail(lostUntold, "%s, but it was restored from %s", what, clock(s.restored.TakenAt))
	case span > s.interval+saveAllowance:
		s.fail(lostTooMuch, "%s, %.1f s before the last", what, span.Seconds())
		fallthrough
	default:
		s.cellsLost, s.worstLoss = s.cellsLost+len(gone), max(s.worstLoss, span)
	}
}

func parseFile(text string) (file []line, ok bool) {
	for each := range strings.Lines(text) {
		var l line
		if _, err := fmt.Sscanf(each, "%d %d\n", &l.cell, &l.count); err != nil {
			return nil, false
		}
		file = append(file, l)
	}
	return file, true
}

func clock(t time.Time) string { return t.Local().Format("15:04:05.000") }
