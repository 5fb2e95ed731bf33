package remoting

import (
	"bytes"
	"cmp"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/wire"
)

// rewrite prepares a frame from the broker for the client. Mostly that is replacing the
// broker's address, in place: clients dial the one inside an offset id to look a message
// up, and a record's store host to send it back.
func (s *session) rewrite(f codec.Frame, h codec.Head) codec.Frame {
	if !h.IsReply() {
		return s.rewriteRequest(f, h)
	}
	if h.Code == wire.NoSubscription && s.pullAgain(h, f) {
		return nil
	}
	n := s.waiting.remove(h.Opaque)
	if n.kind == wire.Pull {
		s.farewell.busy = s.now
	}
	switch {
	case n.answered:
		return nil
	case n.repeatable() && s.gateway.Draining(): // see [waiting.endPolls]
		s.answerError(n.head, s.gateway.RefuseForStop())
		return nil
	case n.sent == 0 && s.gateway.IsGuarded(): // it answers nothing that is known to have been checked
		if !s.gone {
			s.dropReply(h, "no request is waiting for it")
		}
		return nil
	case n.kind == wire.Send || n.kind == wire.Reply:
		codec.SetOffsetIDHost(rawMessageID(f, h), s.storeHost())
		if n.transactionID != "" {
			return compat.AddTransactionID(f, n.transactionID)
		}
		return f
	case len(f.Body()) == 0:
		return f
	case n.head.Code == codec.GetConsumerList:
		return listMembersOnce(f)
	case n.repeatable() && s.client.Unsent() > 0 && s.client.Congested():
		s.gateway.Counters.Shed.Add(1)
		return n.head.Reply(codec.ServiceNotAvailable,
			"tminus: this consumer is not reading its replies fast enough; pull again").Encode()
	case n.kind == wire.Pull || n.kind == wire.Query:
		if err := cmp.Or(s.checkStaging(f), mayView(n, f)); err != nil {
			s.deny(n.head, err)
			return nil
		}
		f = s.rewriteRecords(f, n.kind)
	}
	if n.Renaming == (compat.Renaming{}) {
		return f
	}
	return edit(f, func(c *codec.Command) { n.Renaming.ToClient(c, n.head.Code) })
}

// rawMessageID is f.RawField("msgId") for a broker's reply. A search is far cheaper than a second scan of the
// header. It finds nothing inside a JSON string, where quotes are escaped.
func rawMessageID(f codec.Frame, h codec.Head) []byte {
	_, rest, found := bytes.Cut(f[:len(f)-len(f.Body())], []byte(`"msgId":"`))
	if h.Encoding != codec.JSON || !found {
		return f.RawField("msgId")
	}
	id, _, _ := bytes.Cut(rest, []byte(`"`))
	return id
}

func (s *session) rewriteRequest(f codec.Frame, h codec.Head) codec.Frame {
	if h.Code == codec.CheckTransaction && s.checkStaging(f) != nil {
		f = edit(f, func(c *codec.Command) {
			c.Body = codec.EditRecords(c.Body, func(half *codec.Record) {
				gateway.Unstage(half)
				if c.Fields.Get(wire.FieldTopic) != "" {
					c.Fields.Set(wire.FieldTopic, half.Topic)
				}
			})
		})
	}
	if h.Code == codec.CheckTransaction || h.Code == codec.ConsumeDirectly {
		codec.SetOffsetIDHost(f.RawField("offsetMsgId"), s.storeHost())
		f = s.rewriteRecords(f, wire.Other)
	}
	needsID := s.oldONS && h.Code == codec.CheckTransaction
	if !needsID && s.renamed == nil {
		return f
	}
	return edit(f, func(c *codec.Command) {
		if needsID {
			c.Body = codec.EditRecords(c.Body, compat.MarkTransaction)
		}
		if by, ok := s.renamed[compat.GroupOf(c)]; ok {
			by.ToClient(c, c.Code)
		}
	})
}

// checkStaging fails if a frame has records of the staging topic. All of a frame's are of one topic.
func (s *session) checkStaging(f codec.Frame) error {
	record, _, err := codec.NextRecord(f.Body())
	if err != nil {
		return nil // no message, so nothing to guard
	}
	return s.gateway.CheckRead(record.Topic())
}

// mayView checks a look-up by offset, whose request need not name a topic.
func mayView(n note, f codec.Frame) error {
	if n.head.Code != codec.ViewMessage {
		return nil
	}
	record, _, err := codec.NextRecord(f.Body())
	if err != nil {
		return nil // no message, so nothing to guard
	}
	return n.Caller.MayRead(record.Decode().Topic)
}

func edit(f codec.Frame, change func(*codec.Command)) codec.Frame {
	c, err := codec.Decode(f)
	if err != nil {
		return f // unreachable, as the head has been read
	}
	change(c)
	return c.Encode()
}
