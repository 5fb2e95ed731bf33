//go:build integration

package rig

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// Millis is a time in Unix milliseconds, the precision that RocketMQ has.
type Millis int64

// Now returns the current time.
func Now() Millis { return Millis(time.Now().UnixMilli()) }

// Add returns the time d later.
func (m Millis) Add(d time.Duration) Millis { return m + Millis(d.Milliseconds()) }

// Sub returns the time from earlier to m.
func (m Millis) Sub(earlier Millis) time.Duration { return time.Duration(m-earlier) * time.Millisecond }

// String returns the digits that a delay property carries.
func (m Millis) String() string { return strconv.FormatInt(int64(m), 10) }

// Wait returns once m has passed.
func (m Millis) Wait() { time.Sleep(time.Until(time.UnixMilli(int64(m) + 1))) }

// A Message is what an application hands to its library.
type Message struct {
	Topic      string            `json:"topic"`
	Tag        string            `json:"tag"`
	Key        string            `json:"key"`
	Properties map[string]string `json:"properties,omitempty"`
	Body       []byte            `json:"body"`
	// DeliverAt is ONS's setStartDeliverTime. RocketMQ 5's gRPC libraries set their delivery time.
	// Other libraries set __STARTDELIVERTIME, and so do those in a transaction, where they refuse their own.
	DeliverAt Millis `json:"deliverAt"`
	// Level is a DELAY level, which ONS cannot set.
	Level int `json:"level"`
	// ShardingKey picks the queue of an [Ordered] send.
	ShardingKey string `json:"shardingKey"`
}

// A Mode is a way of sending.
type Mode string

// The modes of a plain producer.
const (
	Sync    Mode = "SYNC"
	Async   Mode = "ASYNC"
	OneWay  Mode = "ONE_WAY"
	Batch   Mode = "BATCH"
	Ordered Mode = "ORDERED"
)

// The modes of a transactional producer: how its local transaction ends.
const (
	Commit    Mode = "COMMIT"
	Rollback  Mode = "ROLLBACK"
	Undecided Mode = "UNDECIDED"
)

// OnCheck is the user property whose value, [Commit] or [Rollback], is a
// transactional producer's answer when the broker checks back.
const OnCheck = "onCheck"

// A Receipt is what a library tells its application about a send. ONS gives
// only the ID, and a one-way send only the times.
type Receipt struct {
	ID           string `json:"id"`
	OffsetID     string `json:"offsetId"`
	Broker       string `json:"broker"`
	Queue        int    `json:"queue"`
	QueueOffset  int64  `json:"queueOffset"`
	RecallHandle string `json:"recallHandle"`
	// ExecutedID is the id that ONS showed to the local transaction.
	ExecutedID string `json:"executedId"`
	// Began and Ended enclose the library's call, and so the born time.
	Began Millis `json:"began"`
	Ended Millis `json:"ended"`
}

// A Delivery is a message as a library shows it to its application. ONS shows
// neither the OffsetID nor the StoreHost.
type Delivery struct {
	Message
	ID        string `json:"id"`
	OffsetID  string `json:"offsetId"`
	StoreHost string `json:"storeHost"`
	Retries   int    `json:"retries"`
	Born      Millis `json:"born"`
	// At is when the application's listener was called.
	At Millis `json:"at"`
}

var codeInError = regexp.MustCompile(`CODE: (\d+)`)

// ResponseCode returns the server's code that a library quotes in err, or -1.
func ResponseCode(err error) int {
	match := codeInError.FindStringSubmatch(fmt.Sprint(err))
	if match == nil {
		return -1
	}
	code, _ := strconv.Atoi(match[1])
	return code
}
