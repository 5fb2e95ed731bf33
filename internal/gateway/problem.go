package gateway

import (
	"cmp"
	"context"
	"errors"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// Problem is the kind of an error, for a front end that has codes of its own.
type Problem uint8

// The problems. Only the first three may pass by themselves.
const (
	Unavailable Problem = iota
	Busy
	TimedOut

	Forbidden
	NoTopic
	NoGroup
	BadRequest
	BadTopic
	BadGroup
	BadDelay
	BadFilter
	BadInvisibleTime
	BadTransaction
	BadHandle
	StaleHandle
	TooLarge
	Unsupported
)

var problemsOfErrors = map[error]Problem{
	context.DeadlineExceeded: TimedOut, consume.ErrInvisible: BadInvisibleTime, consume.ErrBadHandle: BadHandle,
	consume.ErrStaleHandle: StaleHandle, consume.ErrEnded: StaleHandle, consume.ErrCommitted: StaleHandle,
}

var problemsOfCodes = map[codec.Code]Problem{
	codec.SystemBusy: Busy, codec.NoPermission: Forbidden, codec.TopicNotExist: NoTopic, wire.NoGroup: NoGroup,
	wire.BadSubscription: BadFilter, codec.NotSupported: Unsupported,
	codec.InvalidParameter: BadRequest, codec.IllegalOperation: BadRequest,
}

// problemsOfReasons is for code 13.
var problemsOfReasons = map[policy.Reason]Problem{
	policy.ReasonMalformed: BadDelay, policy.ReasonTooFar: BadDelay, policy.ReasonTimer: BadDelay,
	policy.ReasonTooLate: BadDelay, policy.ReasonTransaction: BadDelay, policy.ReasonTombstone: BadDelay,
	policy.ReasonSize: TooLarge, policy.ReasonTopic: BadTopic, policy.ReasonAccount: Forbidden,
	reasonGroup: BadGroup, reasonTransactionID: BadTransaction,
}

// ProblemOf returns the kind of an error of the gateway's.
func ProblemOf(err error) Problem {
	for known, problem := range problemsOfErrors {
		if errors.Is(err, known) {
			return problem
		}
	}
	answer := AsError(err)
	if answer.Code == codec.MessageIllegal {
		return cmp.Or(problemsOfReasons[answer.Reason], BadRequest)
	}
	if compat.IsACLRefusal(&codec.Command{Head: codec.Head{Code: answer.Code}, Remark: answer.Remark}) {
		return Forbidden
	}
	return problemsOfCodes[answer.Code]
}

// RefuseForRoom counts a request that finds its connection congested, and returns its answer.
func (g *Gateway) RefuseForRoom() *Error {
	g.Counters.Shed.Add(1)
	return &Error{
		Code: codec.SystemBusy, Remark: "too many bytes are in flight for this connection; slow down and try again",
	}
}
