package conformance

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

func (t grpcTrial) checkReceipt(l *letter) {
	if id := l.receipt.GetMessageId(); id != l.system.GetMessageId() {
		t.fail("the reply to message %s names %.80q", l.system.GetMessageId(), id)
	}
}

func (t grpcTrial) sendsOne() {
	l := t.deliver(t.letter())
	t.checkReceipt(l)
	t.arrivesOnce(l)
	t.pass("it arrived unchanged")
}

func (t grpcTrial) sendsTogether() {
	letters, errs := make([]*letter, 16), make([]error, 16)
	var sending sync.WaitGroup
	for i := range letters {
		letters[i] = t.letter()
		sending.Go(func() { errs[i] = t.submit(t.ctx, letters[i]) })
	}
	sending.Wait()
	for i, l := range letters {
		t.succeed(errs[i])
		t.checkReceipt(l)
	}
	t.arrivesOnce(letters...)
	t.pass("each of %d got its own reply, and arrived", len(letters))
}

func (t grpcTrial) sendsABatch() {
	var letters []*letter
	req, reply := &v2pb.SendMessageRequest{}, &v2pb.SendMessageResponse{}
	for range 3 {
		l := t.letterOf(v2pb.MessageType_NORMAL)
		letters = append(letters, l)
		req.Messages = append(req.Messages, l.Message)
	}
	t.succeedIfOffered(t.request(t.ctx, func(ctx context.Context) error {
		return t.producer.Do(ctx, "SendMessage", req, reply)
	}))
	t.arrivesOnce(letters...)
	t.pass("all %d arrived; entries in the reply: %d", len(letters), len(reply.GetEntries()))
}

// inOneGroup returns messages of one message group.
func (t grpcTrial) inOneGroup(count int) (letters []*letter) {
	for range count {
		letters = append(letters, t.letterOf(v2pb.MessageType_FIFO))
		letters[len(letters)-1].system.MessageGroup = &letters[0].key
	}
	return letters
}

func (t grpcTrial) storesInOrder() {
	letters := t.inOneGroup(8)
	for _, l := range letters {
		t.deliver(l)
	}
	before := t.arrival(t.inbox, letters[0]).GetSystemProperties()
	for _, l := range letters[1:] {
		got := t.arrival(t.inbox, l).GetSystemProperties()
		if got.GetQueueId() != before.GetQueueId() {
			t.fail("one message group was spread over queues %d and %d", before.GetQueueId(), got.GetQueueId())
		}
		if got.GetQueueOffset() <= before.GetQueueOffset() {
			t.fail("a message was stored ahead of the one before it")
		}
		before = got
	}
	t.arrivesOnce(letters...)
	t.pass("all %d are in one queue, in order", len(letters))
}

func (t grpcTrial) sendsALargeBody() {
	l := t.letter()
	l.Body = make([]byte, 1<<20)
	_, _ = rand.Read(l.Body) // it never fails
	t.succeedIfOffered(t.tender(l))
	t.arrivesOnce(l)
	t.pass("it arrived unchanged")
}

func (t grpcTrial) refusesAnEmptyBody() {
	l := t.letter()
	l.Body = nil
	err := t.tender(l)
	if err == nil {
		t.fail("it was accepted")
	}
	t.needRefusal(err)
	t.pass("%v", err)
}

func (t grpcTrial) keepsGzipReadable() {
	l := t.letter()
	text := bytes.Repeat(l.GetBody(), 256)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(text)
	t.must("gzip", errors.Join(err, packer.Close()))
	l.Body = packed.Bytes()
	l.system.BodyEncoding = v2pb.Encoding_GZIP
	got := t.arrival(t.inbox, t.deliver(l))

	body, encoding := got.GetBody(), got.GetSystemProperties().GetBodyEncoding()
	if encoding == v2pb.Encoding_GZIP {
		unpacker, err := gzip.NewReader(bytes.NewReader(body))
		t.must("the body is marked GZIP", err)
		body, err = io.ReadAll(io.LimitReader(unpacker, int64(len(text))+1))
		t.must("the body is marked GZIP", err)
	}
	if !slices.Equal(body, text) {
		t.fail("read as %s, the body is not what was sent", encoding)
	}
	t.pass("it arrived as %s", encoding)
}
