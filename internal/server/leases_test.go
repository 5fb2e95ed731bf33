package server_test

import (
	"testing"
	"time"

	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

func TestAMessageComesAgainUntilItIsAcknowledged(t *testing.T) {
	f := prepareEmbedded(t).start()
	a := f.newApp()
	a.send(a.message("pay"))
	first := a.receive(1)[0]
	equal(t, "the attempt", attemptOf(first), 1)

	f.advance(invisible - time.Minute)
	a.receiveNothing()
	a.hide(v2pb.Code_OK, first, 5*time.Minute)
	f.advance(4 * time.Minute)
	a.receiveNothing()
	f.advance(time.Minute + time.Millisecond)
	second := a.receive(1)[0]
	equal(t, "the attempt", attemptOf(second), 2)

	a.ack(v2pb.Code_INVALID_RECEIPT_HANDLE, first)
	a.hide(v2pb.Code_INVALID_RECEIPT_HANDLE, first, time.Minute)
	a.ack(v2pb.Code_OK, second)
	a.ack(v2pb.Code_OK, second)
	f.advance(2 * invisible)
	a.receiveNothing()
}
