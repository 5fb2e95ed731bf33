package wire

import (
	"errors"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// The bits of a pull's sysFlag.
const (
	PullCommits = 1 << iota
	PullWaits
	PullHasFilter
)

// MaxPullMessages is the most that a broker gives for one pull, by default.
const MaxPullMessages = 32

// PullRequest reads a queue from an offset. It takes every tag, needs no heartbeat and commits
// nothing, so the group's consumers are not disturbed.
type PullRequest struct {
	Group  string
	Queue  Queue
	Offset int64
	// Wait is how long the broker may wait for a message.
	Wait time.Duration
}

// Command returns the request.
func (p PullRequest) Command() *codec.Command {
	flags := PullHasFilter
	if p.Wait > 0 {
		flags |= PullWaits
	}
	return AboutQueue(codec.PullMessage, p.Queue,
		Field(FieldConsumerGroup, p.Group), codec.Int("queueOffset", p.Offset),
		codec.Int("maxMsgNums", MaxPullMessages),
		codec.Int("sysFlag", flags), Field("commitOffset", "0"),
		codec.Int("suspendTimeoutMillis", p.Wait.Milliseconds()),
		Field("subscription", "*"), Field("subVersion", "0"), Field("expressionType", "TAG"))
}

// Pulled is the answer to a pull.
type Pulled struct {
	Records []byte // back to back; see [codec.NextRecord]
	Next    int64  // the offset for the next pull
	End     int64  // the offset that the queue was going to give out next, before the broker read it
}

// ParsePulled reads the reply to a pull that the broker has served.
func ParsePulled(reply *codec.Command) (Pulled, error) {
	next, nextErr := reply.Fields.Int64("nextBeginOffset")
	end, endErr := reply.Fields.Int64("maxOffset")
	return Pulled{Records: reply.Body, Next: next, End: end}, errors.Join(nextErr, endErr)
}

// IsPulled reports whether a reply's code says that the broker has served a pull, with or without messages.
func IsPulled(code codec.Code) bool {
	return code == codec.Success || code == codec.PullNotFound || code == codec.PullRetry ||
		code == codec.PullOffsetMoved
}
