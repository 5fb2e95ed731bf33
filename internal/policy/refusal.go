package policy

import (
	"fmt"

	"github.com/tminus-mq/tminus/codec"
)

// Reason classes refusals. There are few, so it can label a counter.
type Reason string

// The reasons.
const (
	ReasonMalformed   Reason = "malformed"
	ReasonTooFar      Reason = "too_far"
	ReasonBatch       Reason = "batch"
	ReasonTransaction Reason = "transaction"
	ReasonTombstone   Reason = "tombstone"
	ReasonTimer       Reason = "timer"
	ReasonTooLate     Reason = "too_late"
	ReasonSize        Reason = "size"
	ReasonTopic       Reason = "topic"
	ReasonQueue       Reason = "queue"
	ReasonAccount     Reason = "account"
	ReasonUpstream    Reason = "upstream"
	ReasonStore       Reason = "store"
)

// Reasons returns them all.
func Reasons() []Reason {
	return []Reason{
		ReasonMalformed, ReasonTooFar, ReasonBatch, ReasonTransaction, ReasonTombstone, ReasonSize, ReasonTopic,
		ReasonQueue, ReasonAccount, ReasonUpstream, ReasonStore, ReasonTimer, ReasonTooLate,
	}
}

// Refusal is an error that the producer is to be told, with the code to tell it by.
type Refusal struct {
	Code   codec.Code
	Reason Reason
	Remark string
}

func (r *Refusal) Error() string { return r.Remark }

// Refuse returns a refusal with any code.
func Refuse(code codec.Code, reason Reason, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Reason: reason, Remark: fmt.Sprintf(format, args...)}
}

// Illegal returns a permanent refusal. Its code is 13, the only one that makes
// every client fail at once and show the remark.
func Illegal(reason Reason, format string, args ...any) *Refusal {
	return Refuse(codec.MessageIllegal, reason, format, args...)
}

// Unavailable returns a refusal that may pass. Its code is 14, which every client retries.
func Unavailable(reason Reason, format string, args ...any) *Refusal {
	return Refuse(codec.ServiceNotAvailable, reason, format, args...)
}

// Denied returns the refusal for an account that lacks a permission.
func Denied(format string, args ...any) *Refusal {
	return Refuse(codec.NoPermission, ReasonAccount, format, args...)
}
