package policy

import (
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/wire"
)

// doubtfulRemarks are the parts of a remark that leave it open whether a send was appended.
var doubtfulRemarks = []string{
	// DLedger appends first and then waits for a quorum. Its time-out is worded as one of
	// these two, which other brokers say before they append.
	"[PC_SYNCHRONIZED]",
	"in-sync replicas not enough",

	"UNKNOWN_ERROR",
	"store putMessage return null",
	"Exception", // thrown at any step of the send

	// Apache's proxy has passed the send on, and has lost the connection or its patience.
	"send request to <",
	"wait response on the channel <",
	"invokeSync",
}

// MayHaveStored reports an error answer to a send after which the message may be in the
// broker's log all the same.
func MayHaveStored(reply *codec.Command) bool {
	switch reply.Code {
	case codec.ServiceNotAvailable:
		// A broker checks this before it appends. A proxy may say it of a send that it has passed on.
		return !strings.HasPrefix(reply.Remark, "service not available")
	case codec.SystemError, codec.SystemBusy:
		if compat.IsACLRefusal(reply) || wire.SaysNoSuchQueue(reply.Remark) {
			return false
		}
		if reply.Remark == "" {
			return reply.Code == codec.SystemError
		}
		return slices.ContainsFunc(doubtfulRemarks,
			func(part string) bool { return strings.Contains(reply.Remark, part) })
	}
	return false
}
