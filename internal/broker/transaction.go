package broker

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

const (
	sysCommitted  = 8
	sysRolledBack = 12

	// A local transaction gets this long before its producer is first asked, unless
	// the message says otherwise or checks are more frequent.
	defaultImmunity = 6 * time.Second
)

// prepare stores the first half of a transaction, where no consumer sees it.
func (b *Broker) prepare(r *request, s *codec.Send, topic storage.Topic, record *codec.Record) error {
	group := cmp.Or(record.Properties.Get(codec.PropertyProducerGroup), s.Group)
	if err := checkGroupName(group); err != nil {
		return err
	}
	record.SysFlag &^= codec.SysTransactionMask
	record.Properties.Set(codec.PropertyProducerGroup, group)
	setDestination(record)
	if err := b.stamp(record, b.now(), arriving); err != nil {
		return err
	}
	immunity := min(defaultImmunity, b.opts.TransactionCheckInterval).Milliseconds()
	if seconds, err := record.Properties.Int32(codec.PropertyImmunity); err == nil && seconds >= 0 {
		immunity = int64(seconds) * 1000
	}
	commit, err := b.store.Prepare(storage.Half{
		Topic: topic.ID, Group: strings.Clone(group), CheckAt: record.StoreTime + immunity,
	}, record)
	if err != nil {
		return err
	}
	b.traffic.count(flow{direction: stored, topic: halfTopic}, tallyOf(*record))
	// ons-client before 1.8.8 shows transactionId to the application as the message's id.
	return r.okAfter(commit, append(receipt(offsetID(record.LogOffset), record.Queue, record.QueueOffset),
		pair("transactionId", transactionID(record)))...)
}

func transactionID(half *codec.Record) string {
	return cmp.Or(half.Properties.Get(codec.PropertyUniqueKey), offsetID(half.LogOffset))
}

// endTransaction serves END_TRANSACTION (37). The first decision stands.
func (b *Broker) endTransaction(r *request) error {
	group, decision := r.text("producerGroup"), r.int32("commitOrRollback")
	logOffset, number := r.int64("commitLogOffset"), r.int64("tranStateTableOffset")
	if r.err != nil {
		return r.err
	}
	if decision != sysCommitted && decision != sysRolledBack {
		return r.ok()
	}
	half, record, err := b.store.Half(logOffset)
	if err == nil && (half.Group != group || half.Number != number) {
		return refuse(codec.SystemError, "the transaction at offset %d is not number %d of producer group %.300q",
			logOffset, number, group)
	}
	var commit *storage.Commit
	if err == nil && decision == sysRolledBack {
		commit, err = b.store.Decide(logOffset, storage.Queue{}, nil)
	} else if err == nil {
		record.SysFlag |= sysCommitted
		record.PreparedOffset = logOffset
		commit, err = b.publish(half, storage.Queue{Topic: half.Topic, Number: record.Queue}, &record)
	}
	if errors.Is(err, storage.ErrNotFound) {
		return refuse(codec.SystemError, "no transaction is undecided at offset %d", logOffset)
	} else if err != nil {
		return err
	}
	return r.okAfter(commit)
}

// publish ends a transaction by moving its message to a queue.
func (b *Broker) publish(half storage.Half, to storage.Queue, record *codec.Record) (*storage.Commit, error) {
	noteChecks(record, half.Checks)
	if err := b.stamp(record, b.now(), moving); err != nil {
		return nil, err
	}
	commit, err := b.store.Decide(half.LogOffset, to, record)
	if err == nil {
		b.countPut(commit, *record)
	}
	return commit, err
}

// checkTransactions asks producers about what they have left undecided. A
// transaction whose group has no producer connected waits for one.
func (b *Broker) checkTransactions() {
	if b.checkDisk(moving) != nil {
		return // a commit could not be stored, and the question would use up one of its checks
	}
	now := b.now()
	for _, half := range b.store.DueHalves(now) {
		var err error
		if half.Checks >= b.opts.TransactionChecks {
			err = b.abandon(half)
		} else if producer := b.clients.anyProducer(half.Group); producer != nil {
			err = b.checkBack(producer, half, now)
		}
		if err != nil && !errors.Is(err, storage.ErrNotFound) { // otherwise decided meanwhile
			b.opts.Logger.Warn("a transaction could not be checked", "group", half.Group, "error", err)
		}
	}
}

func (b *Broker) checkBack(producer *conn, half storage.Half, now int64) error {
	_, record, err := b.store.Half(half.LogOffset)
	if err != nil {
		return err
	}
	id := transactionID(&record)
	noteChecks(&record, half.Checks+1)
	setIfRoom(&record, codec.PropertyTransactionID, id) // where ons-client before 1.8.8 looks for it
	check := codec.NewRequest(codec.CheckTransaction,
		codec.Int("tranStateTableOffset", half.Number), codec.Int("commitLogOffset", half.LogOffset),
		pair("msgId", id), pair("transactionId", id), pair("offsetMsgId", offsetID(half.LogOffset)),
		pair("bname", Name))
	check.Body = record.Append(nil)
	if !producer.tell(*check) {
		return nil
	}
	return b.store.NoteCheck(half.LogOffset, now+b.opts.TransactionCheckInterval.Milliseconds())
}

// abandon puts a transaction that its producer will not decide where Apache does.
func (b *Broker) abandon(half storage.Half) error {
	_, record, err := b.store.Half(half.LogOffset)
	if err != nil {
		return err
	}
	topic, _ := b.store.Topic(abandonedTopic)
	record.Topic = topic.Name
	commit, err := b.publish(half, topic.Queue(0), &record)
	if err == nil {
		err = commit.Wait() // the log must not say so before it is so
	}
	if err != nil {
		return err
	}
	b.opts.Logger.Warn("gave up on a transaction that its producer would not decide",
		"group", half.Group, "checks", half.Checks, "moved_to", abandonedTopic)
	return nil
}

func noteChecks(r *codec.Record, checks int) {
	if checks > 0 {
		setIfRoom(r, "TRANSACTION_CHECK_TIMES", strconv.Itoa(checks))
	}
}

// setIfRoom adds a property that is not worth losing an accepted message for.
func setIfRoom(r *codec.Record, name, value string) {
	if codec.PropertiesSize(r.Properties)+
		codec.PropertiesSize(codec.Pairs{pair(name, value)}) <= codec.MaxPropertiesSize {
		r.Properties.Set(name, value)
	}
}
