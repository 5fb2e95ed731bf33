package bridge

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

// countBatches counts the batches that the cluster gets, and gives it these settings unless they are empty.
func (c *cluster) countBatches(settings string) *atomic.Int64 {
	var batches atomic.Int64
	c.intercept(func(req *codec.Command) *codec.Command {
		if req.Code == codec.SendBatch {
			batches.Add(1)
		}
		if req.Code != codec.GetBrokerConfig || settings == "" {
			return nil
		}
		reply := req.Reply(codec.Success, "")
		reply.Body = []byte(settings)
		return reply
	})
	return &batches
}

func TestWhatABatchWouldSpoilIsCopiedSingly(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings   string
		properties codec.Pairs
	}{
		"DLedger": {settings: "messageDelayLevel=1s\nenableDLegerCommitLog=true\n"},
		"light queues": {
			properties: codec.Pairs{pair("INNER_MULTI_DISPATCH", "%LMQ%box"), pair("INNER_MULTI_QUEUE_OFFSET", "7")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, target, cfg := pairOfClusters(t, 1)
			for range 5 {
				source.send(newOrder(orders, 0, append(c.properties, pair("__STARTDELIVERTIME", "1700000000000"))...))
			}
			batches := target.countBatches(c.settings)
			catchUp(t, cfg)
			if n := batches.Load(); n != 0 {
				t.Errorf("the target got %d batches", n)
			}
			if offset := target.records(orders, 0)[0].Properties.Get("INNER_MULTI_QUEUE_OFFSET"); offset != "" {
				t.Errorf("a copy has the source's offset %s in its light queue", offset)
			}
			expectFinding(t, cfg, Finding{Intact: 5})
		})
	}
}

// answerAfterStoring makes the cluster store each batch, and then answer it with this code and remark.
func (c *cluster) answerAfterStoring(code codec.Code, remark string) {
	c.interceptLate(func(req *codec.Command) func() *codec.Command {
		if req.Code != codec.SendBatch || req.Fields.Get("passed") != "" {
			return nil
		}
		send, _ := codec.ParseSend(req)
		inner := send.Command()
		inner.Body = append([]byte(nil), inner.Body...)
		inner.Fields.Set("passed", "true")
		head := req.Head
		return func() *codec.Command {
			stored, err := c.client.CallAddr(c.t.Context(), c.Addr(), inner)
			if err != nil {
				return head.Reply(codec.SystemError, err.Error())
			}
			return head.Reply(code, remark, stored.Fields...)
		}
	})
}

func TestCopiesThatWereNotReplicatedAreReported(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	source.fill(5, 0)
	target.answerAfterStoring(codec.SlaveNotAvailable, "")
	if log := logOf(cfg, func(cfg Config) { catchUp(t, cfg) }); !strings.Contains(log, "a fail-over may lose them") {
		t.Errorf("no warning in %s", log)
	}
	expectFinding(t, cfg, Finding{Intact: 5, Unconfirmed: 5})

	target.interceptLate(func(*codec.Command) func() *codec.Command { return nil })
	source.fill(1, 0)
	catchUp(t, cfg)
	expectFinding(t, cfg, Finding{Intact: 6})
}

func TestABatchThatFailsAfterItsAppendIsNotRepeated(t *testing.T) {
	t.Parallel()
	for _, remark := range []string{"in-sync replicas not enough", "java.lang.IllegalStateException"} {
		source, target, cfg := pairOfClusters(t, 1)
		source.fill(5, 0)
		target.answerAfterStoring(codec.SystemError, remark)
		catchUp(t, cfg)
		same(t, remark, target.bodies(orders, 0), source.bodies(orders, 0))
	}
}
