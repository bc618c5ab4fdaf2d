package queue

import (
	"fmt"
	"strconv"
	"time"
)

// pollOne expires, rather than not waiting at all, so that an empty lane answers as it does to a Pull.
var pollOne = fmt.Appendf(nil, `{"batch":1,"expires":%d}`, 2*time.Millisecond)

// Poll is Pull for a job that is there now.
func (p *Puller) Poll() {
	_ = p.nc.PublishRequest(p.next, p.inbox+strconv.FormatUint(p.latest.Add(1), 10), pollOne)
}
