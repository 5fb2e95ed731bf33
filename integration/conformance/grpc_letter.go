package conformance

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// A letter is a message that a scenario sends over gRPC. It is known by its first key.
type letter struct {
	*v2pb.Message
	system *v2pb.SystemProperties
	key    string
	// commits is set for a half message that stands in for a plain one.
	commits bool

	// Once it has been offered.
	began, acked time.Time
	receipt      *v2pb.SendResultEntry
	settled      bool // it has been recalled, or its transaction decided
}

func keyIn(m *v2pb.Message) string {
	if keys := m.GetSystemProperties().GetKeys(); len(keys) > 0 {
		return keys[0]
	}
	return ""
}

func (l *letter) isHalf() bool { return l.system.GetMessageType() == v2pb.MessageType_TRANSACTION }

// takes reports whether clients would send that type of message to the topic.
func (g *grpcRun) takes(kind v2pb.MessageType) bool {
	return !g.producing.Settings.GetPublishing().GetValidateMessageType() ||
		slices.Contains(g.offered[0].GetAcceptMessageTypes(), kind)
}

// newLetter returns a message with everything in it that has to survive.
func (g *grpcRun) newLetter(kind v2pb.MessageType) *letter {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails
	key := g.unique()
	system := &v2pb.SystemProperties{
		MessageId: fmt.Sprintf("01%X", id), MessageType: kind, Keys: []string{key, "订单"}, Tag: new(usualTag),
		BodyEncoding: v2pb.Encoding_IDENTITY, BornTimestamp: timestamppb.Now(), BornHost: "tminus-check",
	}
	return &letter{key: key, system: system, Message: &v2pb.Message{
		Topic: g.resource, SystemProperties: system, Body: []byte("\x01\xff " + key),
		UserProperties: map[string]string{userProperty: `张三 "17"`},
	}}
}

// letter returns a message that is delivered at once, of a type that the topic takes.
func (g *grpcRun) letter() *letter {
	l := g.newLetter(v2pb.MessageType_NORMAL)
	switch {
	case g.takes(v2pb.MessageType_NORMAL):
	case g.takes(v2pb.MessageType_FIFO):
		l.system.MessageType = v2pb.MessageType_FIFO
		l.system.MessageGroup = &l.key
	case g.takes(v2pb.MessageType_DELAY):
		l.system.MessageType = v2pb.MessageType_DELAY
		l.system.DeliveryTimestamp = timestamppb.New(time.Now().Add(-time.Hour))
	case g.takes(v2pb.MessageType_TRANSACTION):
		l.system.MessageType = v2pb.MessageType_TRANSACTION
		l.commits = true
	}
	return l
}

// letterOf skips the trial if the topic does not take that type.
func (t grpcTrial) letterOf(kind v2pb.MessageType) *letter {
	if !t.takes(kind) {
		t.skip(fmt.Sprintf("name a topic of type %s or MIXED with --topic", kind),
			"topic %s takes no message of type %s", t.resource.GetName(), kind)
	}
	return t.newLetter(kind)
}

func (g *grpcRun) submit(ctx context.Context, l *letter) error {
	l.began = time.Now()
	err := g.request(ctx, func(ctx context.Context) (err error) {
		l.receipt, err = g.producer.Send(ctx, l.Message)
		return err
	})
	l.acked = time.Now()
	if err == nil && l.commits {
		return g.endTransaction(ctx, l, v2pb.TransactionResolution_COMMIT, v2pb.TransactionSource_SOURCE_CLIENT)
	}
	return err
}

// tender sends l. When the trial ends, it is rolled back if it is undecided, and recalled if it is held.
func (t grpcTrial) tender(l *letter) error {
	err := t.submit(t.ctx, l)
	if err != nil {
		return err
	}
	t.afterwards(func(ctx context.Context) {
		switch {
		case l.settled:
		case l.isHalf(): // if this fails, the broker gives up on it in time
			_ = t.endTransaction(ctx, l, v2pb.TransactionResolution_ROLLBACK, v2pb.TransactionSource_SOURCE_CLIENT)
		case l.system.GetDeliveryTimestamp().AsTime().After(time.Now()) && !t.inbox.has(l):
			if t.takeBack(ctx, l) != nil && time.Until(l.system.GetDeliveryTimestamp().AsTime()) > time.Hour {
				t.leave("a delayed message with key %s on topic %s: it could not be recalled",
					l.key, t.resource.GetName())
			}
		}
	})
	return nil
}

// deliver is tender for a message that must be accepted.
func (t grpcTrial) deliver(l *letter) *letter {
	t.succeed(t.tender(l))
	return l
}

// checkUnchanged fails unless got is l.
func (t grpcTrial) checkUnchanged(l *letter, got *v2pb.Message) {
	system := got.GetSystemProperties()
	for _, field := range []struct{ name, sent, got string }{
		{"topic", l.GetTopic().GetName(), got.GetTopic().GetName()},
		{"id", l.system.GetMessageId(), system.GetMessageId()},
		{"tag", l.system.GetTag(), system.GetTag()},
		{"keys", strings.Join(l.system.GetKeys(), " "), strings.Join(system.GetKeys(), " ")},
		{"message group", l.system.GetMessageGroup(), system.GetMessageGroup()},
		{"property `" + userProperty + "`", l.GetUserProperties()[userProperty], got.GetUserProperties()[userProperty]},
	} {
		if field.sent != field.got {
			t.fail("the %s changed from %.80q to %.80q", field.name, field.sent, field.got)
		}
	}
	if !bytes.Equal(got.GetBody(), l.GetBody()) {
		t.fail("the body changed: %d bytes were sent, and %d came", len(l.GetBody()), len(got.GetBody()))
	}
	digest := system.GetBodyDigest()
	if digest == nil {
		t.fail("the message has no digest, on which Node's client crashes")
	}
	sum := fmt.Sprintf("%X", md5.Sum(got.GetBody()))
	if digest.GetType() == v2pb.DigestType_MD5 && digest.GetChecksum() != sum {
		t.fail("the digest is %.40q and not %s, so clients drop the message as corrupt", digest.GetChecksum(), sum)
	}
}

// arrivesOnce fails unless each message has reached the shared consumer, unchanged, and only once.
func (t grpcTrial) arrivesOnce(letters ...*letter) {
	for _, l := range letters {
		t.checkUnchanged(l, t.arrival(t.inbox, l).Message)
	}
	t.sleep(settle) // for a second copy to show
	for _, l := range letters {
		if count := len(t.inbox.copies(l)); count > 1 {
			t.fail("a message was delivered %d times", count)
		}
	}
}
