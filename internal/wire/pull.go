package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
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

// Filter selects messages. The zero value selects all.
type Filter struct {
	// Expression is SQL92, or else tags with || between them.
	Expression string
	SQL        bool
}

// Tags returns the tags that the filter selects, or nil if it takes any. Brokers compare only hashes of
// tags, so a consumer must compare them again.
func (f Filter) Tags() []string {
	if expression := strings.TrimSpace(f.Expression); f.SQL || expression == "" || expression == "*" {
		return nil
	}
	tags := strings.Split(f.Expression, "||")
	for i := range tags {
		tags[i] = strings.TrimSpace(tags[i])
	}
	return slices.DeleteFunc(tags, func(tag string) bool { return tag == "" })
}

// PullRequest reads a queue from an offset. It needs no heartbeat and commits nothing, so the group's
// consumers are not disturbed.
type PullRequest struct {
	Group  string
	Queue  Queue
	Offset int64
	Filter Filter
	// Most is by default [MaxPullMessages].
	Most int
	// Wait is how long the broker may wait for a message.
	Wait time.Duration
}

// Command returns the request.
func (p PullRequest) Command() *codec.Command {
	flags := PullHasFilter
	if p.Wait > 0 {
		flags |= PullWaits
	}
	kind := "TAG"
	if p.Filter.SQL {
		kind = "SQL92"
	}
	return AboutQueue(codec.PullMessage, p.Queue,
		Field(FieldConsumerGroup, p.Group), codec.Int("queueOffset", p.Offset),
		codec.Int("maxMsgNums", cmp.Or(p.Most, MaxPullMessages)),
		codec.Int("sysFlag", flags), Field("commitOffset", "0"),
		codec.Int("suspendTimeoutMillis", p.Wait.Milliseconds()),
		Field("subscription", cmp.Or(strings.TrimSpace(p.Filter.Expression), "*")),
		Field("subVersion", "0"), Field("expressionType", kind))
}

// CheckFilter returns the request that asks whether the broker can read the pull's SQL filter.
func (p PullRequest) CheckFilter() *codec.Command {
	type subscription struct {
		Topic      string `json:"topic"`
		Kind       string `json:"expressionType"`
		Expression string `json:"subString"`
	}
	req := codec.NewRequest(codec.CheckFilter)
	req.Body, _ = json.Marshal(struct { // it has only strings
		Client       string       `json:"clientId"`
		Group        string       `json:"group"`
		Subscription subscription `json:"subscriptionData"`
	}{"tminus", p.Group, subscription{p.Queue.Topic, "SQL92", p.Filter.Expression}})
	return req
}

// Pulled is the answer to a pull.
type Pulled struct {
	Records []byte // back to back; see [codec.NextRecord]
	Next    int64  // the offset for the next pull
	First   int64  // the first offset that the queue still has
	End     int64  // the offset that the queue was going to give out next, before the broker read it
}

// ParsePulled reads the reply to a pull that the broker has served.
func ParsePulled(reply *codec.Command) (Pulled, error) {
	next, nextErr := reply.Fields.Int64("nextBeginOffset")
	end, endErr := reply.Fields.Int64("maxOffset")
	first, _ := reply.Fields.Int64("minOffset") // without it, nothing counts as deleted
	return Pulled{Records: reply.Body, Next: next, First: first, End: end}, errors.Join(nextErr, endErr)
}

// IsPulled reports whether a reply's code says that the broker has served a pull, with or without messages.
func IsPulled(code codec.Code) bool {
	return code == codec.Success || code == codec.PullNotFound || code == codec.PullRetry ||
		code == codec.PullOffsetMoved
}
