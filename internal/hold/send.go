package hold

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// send makes one request of a release, and says what its answer means. If the broker has stored it, the
// result is that of the first message, and ids has the offset ids of all.
func (r *releaser) send(
	ctx context.Context, broker string, send *codec.Send, signer compat.Credentials,
) (result delay.Result, ids string) {
	req := send.Command()
	signer.Sign(req)
	began := r.clock.Uptime()
	reply, conn, err := r.cluster.Send(ctx, broker, req)
	if err != nil {
		return delay.Result{
			Status: delay.Unavailable, Remark: err.Error(), MaybeSent: !errors.Is(err, client.ErrNotSent),
		}, ""
	}
	if reply.Code.IsStored() {
		result = r.record(ctx, broker, began, conn, reply)
		result.Sender = signer.AccessKey
		ids = reply.Fields.Get("msgId")
		first, _, _ := strings.Cut(ids, ",")
		offset, _ := reply.Fields.Int64("queueOffset") // only the history wants it
		result.Delivery = delay.Delivery{
			Broker: broker, Queue: send.Queue, QueueOffset: offset, LogOffset: logOffset(first),
		}
		return result, ids
	}
	return r.refused(broker, send, signer, reply), ""
}

// resultsOfBatch gives each message its own place at the broker.
func resultsOfBatch(first delay.Result, ids string, count int) []delay.Result {
	results := slices.Repeat([]delay.Result{first}, count)
	for i := 0; i < count && isStored(first); i++ {
		var id string
		id, ids, _ = strings.Cut(ids, ",")
		results[i].Delivery.QueueOffset += int64(i)
		results[i].Delivery.LogOffset = logOffset(id)
	}
	return results
}

// logOffset returns the end of an offset id, or 0. It is quicker than reading all of the id.
func logOffset(id string) int64 {
	offset, _ := strconv.ParseInt(id[max(len(id)-16, 0):], 16, 64)
	return offset
}

func (r *releaser) refused(
	broker string, send *codec.Send, signer compat.Credentials, reply *codec.Command,
) delay.Result {
	result := delay.Result{
		Status:    delay.Refused,
		Remark:    fmt.Sprintf("%s: %.500s", wire.DescribeCode(reply.Code), reply.Remark),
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
