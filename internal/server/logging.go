package server

import (
	"log/slog"
	"strings"

	"github.com/tminus-mq/tminus/internal/loglimit"
)

// auditMessages say who changed the schedule, so every one of their lines is written.
var auditMessages = []string{
	"changed through the API", "recalled a message", "recalled a message that may have been delivered already",
}

// LimitLog returns the handler for [Config.Logger]. The server's parts log each event, and leave it
// to this handler to limit the lines that repeat.
func LimitLog(next slog.Handler) *loglimit.Handler {
	return loglimit.New(next, auditMessages...)
}

// httpLog takes the lines of net/http. It gives them all one message, so that they share one limit.
type httpLog struct{ logger *slog.Logger }

func (l httpLog) Write(line []byte) (int, error) {
	l.logger.Warn("a connection to the admin address failed", "detail", strings.TrimSpace(string(line)))
	return len(line), nil
}
