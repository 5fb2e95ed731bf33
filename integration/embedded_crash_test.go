//go:build integration

package integration_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const crashTopic, crashGroup = "orders", "GID_crash"

// A ledger is what a broker has acknowledged, by key.
type ledger struct {
	mu      sync.Mutex
	plain   map[string]string // to queue and offset
	retries []string
	halves  map[string]*codec.Command // to the request that commits it
}

func (l *ledger) size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.halves)
}

// load sends a message, fails it and begins a transaction, over and over, until the connection breaks.
func (l *ledger) load(t *testing.T, conn *rig.Conn, queue int) {
	call := func(req *codec.Command, acknowledged func(reply *codec.Command, logOffset int64)) bool {
		reply, err := conn.Try(req, rig.Patience)
		if err != nil {
			return false
		}
		if reply.Code != codec.Success {
			t.Errorf("code %d got %d: %s", req.Code, reply.Code, reply.Remark)
			return false
		}
		id, _ := codec.ParseOffsetID(reply.Fields.Get("msgId")) // a send-back has none
		l.mu.Lock()
		defer l.mu.Unlock()
		acknowledged(reply, id.Offset)
		return true
	}
	for alive := true; alive; {
		key, halfKey := rig.Unique("plain"), rig.Unique("half")
		send := rig.NewSend(crashTopic, queue, key)
		send.Body = crashBody(key)
		half := rig.NewSend(crashTopic, queue, halfKey, pairsOf("TRAN_MSG", "true", "PGROUP", crashGroup)...)
		half.Body = crashBody(halfKey)
		sendBack := fieldRequest(codec.SendMessageBack, "group", crashGroup, "delayLevel",
			fmt.Sprint(len(rig.Levels())+1))

		alive = call(send.Command(), func(reply *codec.Command, logOffset int64) {
			l.plain[key] = fmt.Sprint(queue, "@", reply.Fields.Get("queueOffset"))
			withFields(sendBack, "offset", fmt.Sprint(logOffset))
		}) && call(sendBack, func(*codec.Command, int64) {
			l.retries = append(l.retries, key)
		}) && call(half.Command(), func(reply *codec.Command, logOffset int64) {
			l.halves[halfKey] = decisionOn(crashGroup, logOffset, reply.Fields.Get("queueOffset"), 8)
		})
	}
}

func crashBody(key string) []byte { return []byte(strings.Repeat(key, 80)) }

// readIntact returns where each message of a topic is. None may be damaged, or there twice.
func readIntact(t *testing.T, e rig.Endpoint, topic string) map[string]string {
	t.Helper()
	places := map[string]string{}
	for _, r := range e.Read(t, topic) {
		if places[r.Key()] != "" || !slices.Equal(r.Body, crashBody(r.Key())) {
			t.Fatalf("%s has %s twice, or damaged: %.40q", topic, r.Key(), r.Body)
		}
		places[r.Key()] = fmt.Sprint(r.Queue, "@", r.QueueOffset)
	}
	return places
}

func TestEmbeddedSurvivesSIGKILL(t *testing.T) {
	rig.OnTurn(t, 3)
	const rounds, perRound, connections = 4, 1500, 32
	tminus := rig.StartEmbedded(t, "--test-clock", "--levels", rig.LevelTable+" 1h")
	tminus.Endpoint.CreateTopic(t, crashTopic, rig.QueuesPerBroker)
	acknowledged := &ledger{plain: map[string]string{}, halves: map[string]*codec.Command{}}

	for round := range rounds {
		var load sync.WaitGroup
		for i := range connections {
			conn := rig.Dial(t, string(tminus.Endpoint))
			load.Go(func() { acknowledged.load(t, conn, i%rig.QueuesPerBroker) })
		}
		rig.Eventually(t, func() error {
			if acknowledged.size() < (round+1)*perRound && !t.Failed() {
				return errors.New("the load is not getting through")
			}
			return nil
		})
		tminus.Kill()
		load.Wait()
		tminus.Start(t)
	}
	e := tminus.Endpoint

	stored := readIntact(t, e, crashTopic)
	for key, place := range acknowledged.plain {
		if stored[key] != place {
			t.Fatalf("%s was acknowledged at %s, and is at %q", key, place, stored[key])
		}
	}

	if early := readIntact(t, e, "%RETRY%"+crashGroup); len(early) > 0 {
		t.Errorf("%d retries came early", len(early))
	}
	tminus.AdvanceClock(t, time.Hour)
	retried := readIntact(t, e, "%RETRY%"+crashGroup)
	for _, key := range acknowledged.retries {
		if retried[key] == "" {
			t.Fatalf("the retry of %s is lost", key)
		}
	}

	// The broker asks about every transaction, and each can still be committed.
	producer := rig.Dial(t, string(e))
	producer.Post(t, producerHeartbeat(crashGroup))
	for checked := map[string]bool{}; len(checked) < len(acknowledged.halves); {
		if key := asked(t, producer,
			codec.CheckTransaction).Fields.Get("transactionId"); acknowledged.halves[key] != nil {
			checked[key] = true
		}
	}
	var commits []*codec.Command
	for key, commit := range acknowledged.halves {
		if commits = append(commits, commit); stored[key] != "" {
			t.Fatalf("%s was visible before its commit", key)
		}
	}
	for some := range slices.Chunk(commits, 256) {
		producer.Pipeline(t, some...)
	}
	stored = readIntact(t, e, crashTopic)
	for key := range acknowledged.halves {
		if stored[key] == "" {
			t.Fatalf("transaction %s is lost", key)
		}
	}
	t.Logf("%d messages, %d retries and %d transactions outlived %d kills",
		len(acknowledged.plain), len(acknowledged.retries), len(commits), rounds)
}
