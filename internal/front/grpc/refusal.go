package grpc

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/internal/wire/v1pb"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// refusal is an error with its code in v2, which has the finer codes of the two protocols.
type refusal struct {
	code v2pb.Code
	text string
}

func (r *refusal) Error() string { return r.text }

func refuse(code v2pb.Code, format string, args ...any) *refusal {
	return &refusal{code: code, text: fmt.Sprintf(format, args...)}
}

var codesOfProblems = map[gateway.Problem]v2pb.Code{
	gateway.Unavailable:      v2pb.Code_INTERNAL_SERVER_ERROR,
	gateway.Busy:             v2pb.Code_TOO_MANY_REQUESTS,
	gateway.TimedOut:         v2pb.Code_PROXY_TIMEOUT,
	gateway.Forbidden:        v2pb.Code_FORBIDDEN,
	gateway.NoTopic:          v2pb.Code_TOPIC_NOT_FOUND,
	gateway.NoGroup:          v2pb.Code_CONSUMER_GROUP_NOT_FOUND,
	gateway.BadRequest:       v2pb.Code_BAD_REQUEST,
	gateway.BadTopic:         v2pb.Code_ILLEGAL_TOPIC,
	gateway.BadGroup:         v2pb.Code_ILLEGAL_CONSUMER_GROUP,
	gateway.BadDelay:         v2pb.Code_ILLEGAL_DELIVERY_TIME,
	gateway.BadFilter:        v2pb.Code_ILLEGAL_FILTER_EXPRESSION,
	gateway.BadInvisibleTime: v2pb.Code_ILLEGAL_INVISIBLE_TIME,
	gateway.BadTransaction:   v2pb.Code_INVALID_TRANSACTION_ID,
	gateway.BadHandle:        v2pb.Code_INVALID_RECEIPT_HANDLE,
	gateway.StaleHandle:      v2pb.Code_INVALID_RECEIPT_HANDLE,
	gateway.TooLarge:         v2pb.Code_MESSAGE_BODY_TOO_LARGE,
	gateway.Unsupported:      v2pb.Code_UNSUPPORTED,
}

func refusalOf(err error) *refusal {
	if own, ok := errors.AsType[*refusal](err); ok {
		return own
	}
	return &refusal{code: codesOfProblems[gateway.ProblemOf(err)], text: err.Error()}
}

var codesOfSlowSends = map[codec.Code]v2pb.Code{
	codec.FlushDiskTimeout:  v2pb.Code_MASTER_PERSISTENCE_TIMEOUT,
	codec.SlaveNotAvailable: v2pb.Code_HA_NOT_AVAILABLE,
	codec.FlushSlaveTimeout: v2pb.Code_SLAVE_PERSISTENCE_TIMEOUT,
}

// checkDurable fails for a send that a broker has stored, but has not flushed or replicated in time.
func checkDurable(sent *gateway.Sent) error {
	if sent.Code == codec.Success {
		return nil
	}
	return refuse(codesOfSlowSends[sent.Code], "broker %s has the message, but may lose it: %s; "+
		"sending it again may repeat it", sent.Broker, wire.DescribeCode(sent.Code))
}

func isStale(err error) bool { return err != nil && gateway.ProblemOf(err) == gateway.StaleHandle }

// text makes any string fit for protobuf, which refuses a whole reply for one that is not UTF-8.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func (r *refusal) v2() *v2pb.Status {
	return &v2pb.Status{Code: r.code, Message: text("tminus: " + r.text)}
}

// codesOfClasses goes by the first three digits of a code of v2, which are a status of HTTP.
var codesOfClasses = map[v2pb.Code]codes.Code{
	400: codes.InvalidArgument, 401: codes.Unauthenticated, 403: codes.PermissionDenied, 404: codes.NotFound,
	413: codes.InvalidArgument, 429: codes.ResourceExhausted, 431: codes.InvalidArgument,
	500: codes.Unavailable, 504: codes.DeadlineExceeded, 505: codes.Unimplemented,
}

func (r *refusal) grpcCode() codes.Code { return codesOfClasses[r.code/100] }

func (r *refusal) v1() *v1pb.ResponseCommon {
	return &v1pb.ResponseCommon{Status: &v1pb.Status{Code: int32(r.grpcCode()), Message: text("tminus: " + r.text)}}
}
