package hold

import (
	"context"
	"errors"
	"fmt"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/policy"
)

// send makes one request of a release, and says what its answer means.
func (r *releaser) send(ctx context.Context, broker string, send *codec.Send, signer compat.Credentials) delay.Result {
	req := send.Command()
	signer.Sign(req)
	began := r.clock.Uptime()
	reply, conn, err := r.cluster.Send(ctx, broker, req)
	if err != nil {
		return delay.Result{
			Status: delay.Unavailable, Remark: err.Error(), MaybeSent: !errors.Is(err, client.ErrNotSent),
		}
	}
	if reply.Code.IsStored() {
		result := r.record(ctx, broker, began, conn, reply)
		result.Sender = signer.AccessKey
		return result
	}

	result := delay.Result{
		Status:    delay.Refused,
		Remark:    fmt.Sprintf("code %d: %.500s", reply.Code, reply.Remark),
		MaybeSent: policy.MayHaveStored(reply),
	}
	switch {
	case compat.IsBusy(reply):
		result.Status = delay.Unavailable
		return result
	case reply.Code == codec.MessageIllegal:
		result.Status = delay.Rejected
	case compat.IsACLRefusal(reply):
		result.Sender = signer.AccessKey
	}
	if !send.Batch { // a refused batch is sent again singly
		why := policy.Refuse(reply.Code, reasonRelease, "broker %s refused a release: %s", broker, result.Remark)
		r.counters.update(func(*Stats) { r.counters.listRefusal(send, why) })
	}
	return result
}

// isStored reports whether a broker has said that it has the message.
func isStored(r delay.Result) bool {
	return r.Status == delay.Delivered || r.Status == delay.Unconfirmed
}
