package conformance

import (
	"context"
	"time"

	"github.com/tminus-mq/tminus/internal/grpcclient"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

func (g *grpcRun) endTransaction(
	ctx context.Context, l *letter, how v2pb.TransactionResolution, why v2pb.TransactionSource,
) error {
	err := g.request(ctx, func(ctx context.Context) error {
		return g.producer.Do(ctx, "EndTransaction", &v2pb.EndTransactionRequest{
			Topic: l.GetTopic(), MessageId: l.system.GetMessageId(), TransactionId: l.receipt.GetTransactionId(),
			Resolution: how, Source: why,
		}, &v2pb.EndTransactionResponse{})
	})
	l.settled = err == nil
	return err
}

func (t grpcTrial) resolve(l *letter, how v2pb.TransactionResolution) {
	t.succeed(t.endTransaction(t.ctx, l, how, v2pb.TransactionSource_SOURCE_CLIENT))
}

func (t grpcTrial) undecided() *letter { return t.deliver(t.letterOf(v2pb.MessageType_TRANSACTION)) }

// staysHidden fails if l is delivered by the time that a later transaction is.
func (t grpcTrial) staysHidden(l *letter, state string) {
	witness := t.undecided()
	t.resolve(witness, v2pb.TransactionResolution_COMMIT)
	t.arrival(t.inbox, witness)
	t.sleep(settle)
	if t.inbox.has(l) {
		t.fail("a message was delivered though it was %s", state)
	}
}

func (t grpcTrial) commits() {
	l := t.undecided()
	t.staysHidden(l, "not yet committed")
	t.resolve(l, v2pb.TransactionResolution_COMMIT)
	t.arrivesOnce(l)
	t.pass("it was hidden until its commit, and then arrived unchanged")
}

func (t grpcTrial) rollsBack() {
	l := t.undecided()
	t.resolve(l, v2pb.TransactionResolution_ROLLBACK)
	t.staysHidden(l, "rolled back")
	t.pass("it was not delivered, and one committed after it was")
}

func (t grpcTrial) checksBack() {
	l := t.undecided()
	var asked *grpcclient.CheckBack
	if limit := checkBackWait + t.cfg.Patience; !t.within(limit, func() bool {
		found, _ := t.checkBacks.Load(l.key)
		asked, _ = found.(*grpcclient.CheckBack)
		return asked != nil
	}) {
		t.fail("the producer was not asked about an undecided transaction within %s", limit)
	}
	waited := time.Since(l.acked)
	t.checkUnchanged(l, asked.GetMessage())
	l.receipt.TransactionId = asked.GetTransactionId()
	t.succeed(t.endTransaction(t.ctx, l, v2pb.TransactionResolution_COMMIT, v2pb.TransactionSource_SOURCE_SERVER_CHECK))
	t.arrivesOnce(l)
	t.pass("the producer was asked after %s, and its commit delivered the message", waited.Round(time.Second))
}
