package broker

import (
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

// sendBatch stores a batch's messages at consecutive offsets, all or none. Each
// keeps its own properties and gets none of the header's, where 5.x clients put
// a UNIQ_KEY that belongs to no message.
func (b *Broker) sendBatch(r *request, s *codec.Send, topic storage.Topic, level int) error {
	if level > 0 || s.SysFlag&codec.SysTransactionMask != 0 {
		return refuse(codec.MessageIllegal,
			"a batch can be neither delayed nor transactional; send its messages one by one")
	}
	if len(s.Body) == 0 {
		return refuse(codec.MessageIllegal, "the batch is empty; it needs at least one message")
	}
	var records []codec.Record
	for body := s.Body; len(body) > 0; {
		entry, rest, err := codec.NextBatchEntry(body)
		if err != nil {
			return err
		}
		records = append(records, newRecord(s, entry.Flag, entry.Properties, entry.Body))
		body = rest
	}
	commit, err := b.append(topic, s.Queue, records, originOf(&records[0]))
	if err != nil {
		return err
	}
	ids := make([]string, len(records))
	for i := range records {
		ids[i] = offsetID(records[i].LogOffset)
	}
	return r.okAfter(commit, receipt(strings.Join(ids, ","), s.Queue, records[0].QueueOffset)...)
}
