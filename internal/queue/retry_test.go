package queue

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
)

func TestRetryOutlastsAnElectionThatSwallowsItsLastTry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, err := Retry(t.Context(), func() (any, error) {
			switch since := time.Since(began); {
			case since < Election-time.Second:
				return nil, nats.ErrNoResponders
			case since < Election:
				time.Sleep(requestTimeout)
				return nil, nats.ErrTimeout
			}
			return nil, nil
		})
		if err != nil {
			t.Error(err)
		}
	})
}
