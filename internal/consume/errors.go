package consume

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// MaxInvisible is the longest that a message can be hidden at a time, as on Apache's proxy.
const MaxInvisible = 12 * time.Hour

// Errors for callers to branch on.
var (
	ErrBadHandle = errors.New("this is not a receipt handle of this group and topic; pass on the one that came " +
		"with the message")
	ErrStaleHandle = errors.New("the receipt handle has expired, and the message has been handed out again or has " +
		"ended; answer sooner, or hide messages for longer")
	// ErrEnded is for an acknowledgement after its deadline, when the message has no lease any more.
	ErrEnded     = errors.New("the receipt handle has expired, and the message has ended already")
	ErrInvisible = errors.New("the invisible time is out of range")
)

func checkInvisible(d, least time.Duration) error {
	if d < least || d > MaxInvisible {
		return fmt.Errorf("%w: it is %s; give from %s to %s",
			ErrInvisible, d, least, delay.FormatDuration(MaxInvisible))
	}
	return nil
}

func tooMany(format string, args ...any) error {
	return policy.Refuse(codec.SystemBusy, policy.ReasonStore, format, args...)
}

func silent(broker string) error {
	return policy.Unavailable(policy.ReasonUpstream, "broker %s does not answer; try again", broker)
}

// isRefusal reports whether waiting cannot cure an error.
func isRefusal(err error) bool {
	refusal, ok := errors.AsType[*policy.Refusal](err)
	return ok && refusal.Code != codec.ServiceNotAvailable && refusal.Code != codec.SystemBusy
}

func hasCode(err error, code codec.Code) bool {
	refusal, ok := errors.AsType[*policy.Refusal](err)
	return ok && refusal.Code == code
}

// refusalOf returns the error for a pull that a broker has not served.
func refusalOf(p *wire.PullRequest, reply *codec.Command) error {
	code, advice := reply.Code, ""
	switch {
	case p.Filter.SQL && strings.Contains(reply.Remark, "does not support consumer to filter"):
		code = wire.BadSubscription
		advice = "; set enablePropertyFilter=true on it"
	case compat.IsACLRefusal(reply):
		code = codec.NoPermission
	case code == wire.NoGroup:
		advice = "; create the group with mqadmin updateSubGroup"
	case code != codec.TopicNotExist && code != wire.BadSubscription:
		code = codec.ServiceNotAvailable
	}
	return policy.Refuse(code, policy.ReasonUpstream,
		"broker %s answered %s to a pull from topic %s by group %s: %.300s%s",
		p.Queue.Broker, wire.DescribeCode(reply.Code), p.Queue.Topic, p.Group, reply.Remark, advice)
}
