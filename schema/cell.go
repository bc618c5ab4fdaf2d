package schema

import "cmp"

// ValidateCell is Validate for a request that runs in a session.
func (r Request) ValidateCell() error {
	oneShot := func(field string, set bool) *Error {
		if !set {
			return nil
		}
		return invalid(field, "applies only to one-shot executions; remove it")
	}
	return cmp.Or(r.validateProgram(""), first(
		checkPlacement(r.Tier, r.Image, r.Network),
		checkName("context", r.Context),
		notOnCell("snapshot", r.Snapshot != "", "roll the session back to it, or create a session from it"),
		notOnCell("labels", r.Labels != nil, "set them when you create the session"),
		oneShot("cases", r.Cases != nil),
		oneShot("compare", r.Compare != ""),
		oneShot("tolerance", r.Tolerance != 0),
		oneShot("checker", r.Checker != nil),
		oneShot("stop_on_failure", r.StopOnFailure),
		oneShot("queue_timeout_ms", r.QueueTimeoutMS != 0),
		oneShot("retry", r.Retry != nil && *r.Retry),
		oneShot("warm", r.Warm != nil && !*r.Warm),
	))
}

func notOnCell(field string, set bool, fix string) *Error {
	if !set {
		return nil
	}
	return invalid(field, "does not apply to a cell; %s", fix)
}

// Admit returns an *Error if a cell asks for a tier, image, network or
// session-wide limit other than the session's. It may repeat those.
func (s Session) Admit(cell Request) error {
	return first(
		checkFixed("tier", cell.Tier, s.Tier),
		checkFixed("image", cell.Image, s.Image),
		checkFixed("network", cell.Network, s.Network),
		s.checkShared("limits.", cell.Limits),
		s.checkShared("compile_limits.", cell.CompileLimits),
	)
}

func (s Session) checkShared(prefix string, asked Limits) *Error {
	return cmp.Or(
		checkFixed(prefix+"cpus", asked.CPUs, s.Limits.CPUs),
		checkFixed(prefix+"memory_mb", asked.MemoryMB, s.Limits.MemoryMB),
		checkFixed(prefix+"processes", asked.Processes, s.Limits.Processes),
		checkFixed(prefix+"disk_mb", asked.DiskMB, s.Limits.DiskMB),
	)
}

func checkFixed[T comparable](field string, asked, fixed T) *Error {
	var unset T
	if asked == unset || asked == fixed {
		return nil
	}
	return invalid(field, "is %#v, but the session has %#v for all its cells; set it when you create the session", asked, fixed)
}
