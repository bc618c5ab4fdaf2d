package queue

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	// ErrFull means that NATS has no room for a write.
	ErrFull = errors.New("the NATS store is full")
	// ErrUncertain marks a failed write that may have been stored all the same.
	ErrUncertain = errors.New("NATS did not answer")

	errConflict = errors.New("another write came first")
	errWithheld = errors.New("nothing was stored")
)

// JetStream's error codes that its client does not name.
const (
	codeAccountFull   jetstream.ErrorCode = 10002
	codeServerFull    jetstream.ErrorCode = 10023
	codeStorageFull   jetstream.ErrorCode = 10047
	codeStoreFailed   jetstream.ErrorCode = 10077
	codeWriteInFlight jetstream.ErrorCode = 10164
)

// publish stores one message, trying again while NATS elects a leader or the
// connection comes back. A repeat must be harmless, or prevented by a condition.
// A conflict is also ErrUncertain if the other write may have been this one.
func (s *store) publish(ctx context.Context, msg *nats.Msg, options ...jetstream.PublishOpt) (uint64, error) {
	kind, _ := kindOf(msg.Subject)
	if kind == "results" || kind == "outputs" {
		arrived, err := s.results[tierOfSubject(msg.Subject)].admit(ctx, int64(msg.Size()))
		if err != nil {
			return 0, err
		}
		defer arrived()
	}
	var doubt error
	for start := time.Now(); ; {
		last := time.Since(start) > electionTimeout
		seq, err := s.publishOnce(ctx, msg, kind != "seats", options)
		if err == nil {
			return seq, nil
		}
		refusal, answered := errors.AsType[*jetstream.APIError](err)
		offline := errors.Is(err, nats.ErrReconnectBufExceeded) || errors.Is(err, nats.ErrHeadersNotSupported)
		unsent := offline || errors.Is(err, errWithheld)
		if answered {
			switch refusal.ErrorCode {
			case jetstream.JSErrCodeStreamWrongLastSequence:
				return 0, errors.Join(errConflict, doubt)
			case codeStoreFailed:
				if !strings.Contains(refusal.Description, "no space") && !strings.Contains(refusal.Description, "maximum") {
					doubt = ErrUncertain
					break
				}
				fallthrough
			case codeAccountFull, codeServerFull, codeStorageFull:
				return 0, errors.Join(ErrFull, doubt)
			case codeWriteInFlight:
				// The other write may yet fail, so this is no conflict so far.
			}
		} else if !unsent && !errors.Is(err, jetstream.ErrNoStreamResponse) {
			doubt = ErrUncertain
			if ctx.Err() == nil {
				s.reportSilence(msg.Subject)
			}
		}
		waited := time.Since(start)
		if last || unsent && doubt == nil && waited > requestTimeout || s.nc.IsClosed() || !Sleep(ctx, retryPause) {
			if offline {
				err = nats.ErrDisconnected
			}
			return 0, errors.Join(fmt.Errorf("write to NATS: %w", err), doubt)
		}
	}
}

func (s *store) publishOnce(ctx context.Context, msg *nats.Msg, toDisk bool, options []jetstream.PublishOpt) (uint64, error) {
	if g := s.groupFor(msg); g != nil && len(options) == 0 {
		return g.write(ctx, msg)
	}
	if toDisk {
		if err := s.checkDisk(); err != nil {
			return 0, err
		}
	}
	return s.writeAlone(ctx, msg, options...)
}

// checkDisk spares a server in this process a write that would fail, and so break the stream.
func (s *store) checkDisk() error {
	if problem := s.DiskProblem(); problem != nil {
		return fmt.Errorf("%w: %w", errWithheld, problem)
	}
	return nil
}

func (s *store) writeAlone(ctx context.Context, msg *nats.Msg, options ...jetstream.PublishOpt) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ack, err := s.js.PublishMsg(ctx, msg, append(options, jetstream.WithRetryAttempts(0))...)
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// following is the header of a write that needs seq to be the last on its subject. Unlike an option, it can go in a group.
func following(seq uint64) nats.Header {
	return nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(seq, 10)}}
}
