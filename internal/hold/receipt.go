package hold

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/policy"
)

// Receipt is what the producer of a stored message is told.
type Receipt struct {
	// Code is 0, or the broker's 10 to 12: it has the message, but could not flush or replicate it in time.
	Code codec.Code
	// ID has one for each message of a batch, with commas between.
	ID    string
	Queue int32
	// QueueOffset is -1 for a message that tminus holds.
	QueueOffset  int64
	RecallHandle string
	// TransactionID is the message's UNIQ_KEY where the broker would return that, as 5.x does for any send.
	TransactionID string
	Region        string
	TraceOn       bool
	// Half is the id of a half that is in the staging topic.
	Half delay.ID
}

// ReadReceipt is given the outcome of a call that passed a client's send on to a broker.
func ReadReceipt(broker string, reply *codec.Command, callErr error) (Receipt, error) {
	switch {
	case errors.Is(callErr, client.ErrNotSent):
		return Receipt{}, policy.Unavailable(policy.ReasonUpstream, "cannot reach broker %s; try again", broker)
	case callErr != nil:
		return Receipt{}, policy.Unavailable(policy.ReasonUpstream,
			"broker %s did not answer, and may have stored the message; sending it again may repeat it", broker)
	case !reply.Code.IsStored():
		return Receipt{}, policy.Refuse(reply.Code, policy.ReasonUpstream, "%s", reply.Remark)
	}
	queue, queueErr := reply.Fields.Int64("queueId")
	offset, offsetErr := reply.Fields.Int64("queueOffset")
	if err := errors.Join(queueErr, offsetErr); err != nil {
		return Receipt{}, fmt.Errorf("broker %s has stored the message, but its receipt cannot be read: %w",
			broker, err)
	}
	return Receipt{
		Code:          reply.Code,
		ID:            reply.Fields.Get("msgId"),
		Queue:         int32(queue),
		QueueOffset:   offset,
		RecallHandle:  reply.Fields.Get("recallHandle"),
		TransactionID: reply.Fields.Get("transactionId"),
		Region:        reply.Fields.Get(codec.PropertyRegion),
		TraceOn:       reply.Fields.Get(codec.PropertyTraceOn) == "true",
	}, nil
}

// withHost returns a broker's offset ids with tminus's address in them.
func withHost(ids string, host netip.AddrPort) string {
	changed := []byte(ids)
	codec.SetOffsetIDHost(changed, host)
	return string(changed)
}
