package gateway

import (
	"errors"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
)

// Error is what a client is told: a broker's code, and a text. A front end with codes of its
// own translates the code.
type Error = policy.Refusal

// AsError is the one place where errors get codes. An unknown error gets the code that clients retry.
func AsError(err error) *Error {
	answer := &Error{Code: codec.ServiceNotAvailable, Remark: err.Error()}
	if refusal, ok := errors.AsType[*Error](err); ok {
		answer.Code = refusal.Code
		answer.Reason = refusal.Reason
	} else if errors.Is(err, delay.ErrTooLate) || errors.Is(err, delay.ErrNotFound) {
		answer.Code = codec.IllegalOperation
	}
	return answer
}
