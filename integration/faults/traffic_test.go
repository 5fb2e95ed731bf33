//go:build integration

package faults

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/remoting"
)

const (
	// producerPatience is the clients' default.
	producerPatience = 3 * time.Second
	sendEvery        = 20 * time.Millisecond
	sendsAtOnce      = 12   // over all replicas
	longestDelay     = 3000 // milliseconds
	// Half of the messages fall due together, at multiples of this, and so leave in batches.
	wave = 250
)

// line is a connection that is made again when it breaks.
type line struct {
	addr   string
	signer rig.Credentials
	mu     sync.Mutex
	client *remoting.Client
}

func (l *line) call(req *codec.Command) (*codec.Command, error) {
	l.mu.Lock()
	if l.client == nil || l.client.Err() != nil {
		conn, err := net.DialTimeout("tcp", l.addr, time.Second)
		if err != nil {
			l.mu.Unlock()
			return nil, err
		}
		l.client = remoting.NewClient(conn, nil)
	}
	client := l.client
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), producerPatience)
	defer cancel()
	compat.Credentials{AccessKey: l.signer.AccessKey, Secret: compat.NewSecret(l.signer.SecretKey)}.Sign(req)
	return client.Call(ctx, req)
}

func (l *line) close() {
	if l.client != nil {
		l.client.Close()
	}
}

func body(key string) []byte { return bytes.Repeat([]byte(key+" "), 16) }

// delayedSend uses a property that comes off at release, so only the replicas can honour it.
func delayedSend(key string, queue int32, due int64) *codec.Command {
	return sendAsking(key, queue, codec.Int(compat.PropertyDeliverAt, due))
}

func sendAsking(key string, queue int32, properties ...codec.Pair) *codec.Command {
	s := rig.NewSend(topic, int(queue), key, properties...)
	s.Body = body(key)
	return s.Command()
}

// traffic sends through every replica, and cancels some messages about when they are due.
type traffic struct {
	upstream *upstream
	lines    []*line
	// revocable are the lines of a second account, if the broker has accounts.
	revocable []*line
	held      []atomic.Int64   // acknowledgements, by replica
	sends     map[string]*send // to be read once it has stopped
	ended     atomic.Int64     // sends, however they ended
	resting   atomic.Bool      // no new send begins
	revoked   atomic.Bool      // the second account's sends may be refused
	stop      func()
}

func startTraffic(up *upstream, replicas []*replica, random *rand.Rand) *traffic {
	tr := &traffic{upstream: up, held: make([]atomic.Int64, len(replicas)), sends: map[string]*send{}}
	for _, r := range replicas {
		tr.lines = append(tr.lines, &line{addr: r.brokerAddr, signer: up.signer})
		if up.guarded() {
			tr.revocable = append(tr.revocable, &line{addr: r.brokerAddr, signer: revocableAccount.Credentials})
		}
	}
	var running sync.WaitGroup
	done := make(chan struct{})
	tr.stop = sync.OnceFunc(func() {
		close(done)
		running.Wait()
		for _, l := range slices.Concat(tr.lines, tr.revocable) {
			l.close()
		}
	})
	running.Go(func() {
		for {
			for range sendsAtOnce {
				if !tr.resting.Load() {
					running.Go(tr.plan(random))
				}
			}
			select {
			case <-time.After(sendEvery):
			case <-done:
				return
			}
		}
	})
	return tr
}

// plan makes one message's random choices, and returns its producer's work.
func (tr *traffic) plan(random *rand.Rand) func() {
	key := fmt.Sprint("m", len(tr.sends))
	s := &send{queue: random.Int32N(int32(tr.upstream.queues)), via: random.IntN(len(tr.lines))}
	tr.sends[key] = s
	wait := 20 + random.Int64N(longestDelay)
	s.due = int64(rig.Now()) + wait
	var ask codec.Pair
	switch random.IntN(6) {
	case 0:
		s.wait, ask = wait, codec.Int(compat.PropertyDelayMillis, wait)
	case 1:
		level := random.IntN(longestDelay / 1000)
		s.wait, ask = rig.Levels()[level].Milliseconds(), codec.Int(codec.PropertyDelayLevel, level+1)
	case 2:
		ask = codec.Int(compat.PropertyDeliverAt, s.due)
	default:
		s.due += wave - s.due%wave
		ask = codec.Int(compat.PropertyDeliverAt, s.due)
	}
	cancels, cancelVia, cancelAfterDue := random.IntN(8) == 0, random.IntN(len(tr.lines)), random.Int64N(60)-40
	properties, via := []codec.Pair{ask}, tr.lines[s.via]
	if tr.upstream.spare != nil && random.IntN(8) == 0 {
		s.pinned = true
		properties = append(properties, rig.Pair("__SHARDINGKEY", key))
	}
	if tr.upstream.guarded() && !cancels && random.IntN(4) == 0 {
		s.revocable = true
		via = tr.revocable[s.via]
	}

	return func() {
		if s.sent = int64(rig.Now()); s.wait != 0 {
			s.due = s.sent + s.wait
		}
		reply, err := via.call(sendAsking(key, s.queue, properties...))
		tr.ended.Add(1)
		if err != nil || reply.Code == codec.ServiceNotAvailable {
			return
		} else if !reply.Code.IsStored() {
			// A message that is due on arrival gets the broker's own answer, which may be "busy".
			mayBeRefused := s.revocable && tr.revoked.Load()
			if !compat.IsBusy(reply) && !mayBeRefused {
				s.wrong = fmt.Sprintf("code %d: %s", reply.Code, reply.Remark)
			}
			return
		}
		if reply.Code == codec.FlushSlaveTimeout || reply.Code == codec.SlaveNotAvailable {
			return // it was due on arrival, and the master told its producer that no slave has it
		}
		if s.acked = int64(rig.Now()); reply.Fields.Get("queueOffset") != "-1" {
			return
		}
		s.id = reply.Fields.Get("msgId")
		if tr.held[s.via].Add(1); cancels {
			rig.Millis(s.due + cancelAfterDue).Wait()
			s.cancel(tr.lines[cancelVia], reply.Fields.Get("recallHandle"))
		}
	}
}

func (s *send) cancel(via *line, handle string) {
	asked := rig.Now()
	reply, err := via.call(codec.NewRequest(codec.RecallMessage, rig.Pair("topic", topic),
		rig.Pair("recallHandle", handle)))
	switch {
	case err == nil && reply.Code == codec.Success:
		s.cancelled = int64(rig.Now())
	case err == nil && reply.Code == codec.IllegalOperation && strings.Contains(reply.Remark, "will not be sent again"):
		s.cancelled = int64(rig.Now())
		s.warned = true
	case err != nil || reply.Code != codec.IllegalOperation: // which says too late, so it must arrive
		s.failed = span{int64(asked), int64(rig.Now())}
	}
}

// reader follows one broker's queues.
type reader struct {
	line    line
	offsets []int64
	records []record
	held    []int // records that a replica released
}

// newReader reads from the start.
func (up *upstream) newReader(addr string) *reader {
	return &reader{
		line:    line{addr: addr, signer: up.signer},
		offsets: make([]int64, up.queues),
		held:    make([]int, up.queues),
	}
}

// catchUp reads what is new. The broker may be down, and is then tried again next time.
func (r *reader) catchUp() error {
	for q := range r.offsets {
		for {
			reply, err := r.line.call(rig.PullRequest(topic, q, r.offsets[q]))
			if err != nil {
				return err
			}
			if reply.Code == codec.PullNotFound {
				break
			} else if reply.Code != codec.Success {
				return fmt.Errorf("pull queue %d at %d: code %d: %s", q, r.offsets[q], reply.Code, reply.Remark)
			}
			records, err := codec.ParseRecords(reply.Body)
			if err != nil {
				return err
			}
			if r.offsets[q], err = reply.Fields.Int64("nextBeginOffset"); err != nil {
				return err
			}
			for i := range records {
				r.note(&records[i])
			}
		}
	}
	return nil
}

func (r *reader) note(stored *codec.Record) {
	key, id := stored.Properties.Get(codec.PropertyUniqueKey), stored.Properties.Get("TMINUS_ID")
	// without one, a held message is judged early
	due, _ := strconv.ParseInt(stored.Properties.Get("TMINUS_DUE"), 10, 64)
	r.records = append(r.records, record{
		key: key, queue: stored.Queue, level: stored.Properties.Get("TMINUS_LEVEL"), id: id, due: due,
		stored: stored.StoreTime, intact: bytes.Equal(stored.Body, body(key)),
	})
	if id != "" {
		r.held[stored.Queue]++
	}
}
