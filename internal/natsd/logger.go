package natsd

import (
	"fmt"
	"strings"

	"github.com/hashicorp/go-hclog"
)

// logger passes the server's log on. Its notices are of no interest to a user.
type logger struct {
	log   hclog.Logger
	fatal chan string
	// failedWrite is called when the server gives up writing a stream, which it tells in no other way.
	failedWrite func(string)
}

func (l *logger) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l *logger) Warnf(format string, v ...any)   { l.log.Warn(fmt.Sprintf(format, v...)) }
func (l *logger) Debugf(string, ...any)           {}
func (l *logger) Tracef(string, ...any)           {}

func (l *logger) Errorf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	if l.log.Error(text); strings.Contains(strings.ToLower(format), "critical write error") {
		l.failedWrite(text)
	}
}

func (l *logger) Fatalf(format string, v ...any) {
	select {
	case l.fatal <- fmt.Sprintf(format, v...):
	default:
		l.Errorf(format, v...)
	}
}
