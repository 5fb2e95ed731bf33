//go:build integration

package integration_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

var (
	httpSDKs    = []*rig.Library{rig.HTTPPython, rig.HTTPNode, rig.HTTPJava}
	httpTargets = []target{embeddedTarget, target(rig.V451), target(rig.V550)}
)

// timedTextArrivesOnTime is timedMessagesArriveOnTime for bodies that HTTP can carry.
func timedTextArrivesOnTime(t *testing.T, a *app) {
	t.Helper()
	expectPunctual(t, onTime, func() []time.Duration {
		var messages []sent
		for i := range 4 {
			m := newTimedTextMessage(a.topic, shortDelay+time.Duration(i)*260*time.Millisecond)
			if i%2 == 1 {
				m.Body = bytes.Repeat(m.Body, 100) // which ons-client compresses
			}
			messages = append(messages, a.send(t, rig.Sync, m))
		}
		return a.expectAll(t, messages)
	})
}

func TestHTTPAndONSJavaGetEachOthersTimedMessagesOnTime(t *testing.T) {
	rotation, _ := rig.Rotation()
	for i, to := range rig.Sample(1, httpTargets) {
		e := to.start(t).Endpoint
		sdk := httpSDKs[(i+rotation/len(httpTargets))%len(httpSDKs)]
		inParallel(t, string(to)+"/to HTTP", func(t *testing.T) {
			timedTextArrivesOnTime(t, startPlainHTTPApp(t, e, rig.ONS1888.To(sdk)))
		})
		inParallel(t, string(to)+"/from HTTP", func(t *testing.T) {
			a := startApp(t, e, rig.ONS1888)
			a.producer = sdk.Producer(t, rig.ProducerConfig{NameServer: e})
			timedTextArrivesOnTime(t, a)
		})
	}
}

func TestHTTPHalvesAreCheckedOnAnotherReplica(t *testing.T) {
	rig.OnTurn(t, 1, 3)
	t.Parallel()
	flags := storeFlags["redis"](t)
	cluster := rig.SharedCluster(t, rig.V451)
	first, second := cluster.Proxy(t, flags...), cluster.Proxy(t, flags...)
	a := startPlainHTTPApp(t, second.Endpoint, rig.HTTPPython)

	var committed, rolledBack sent
	t.Run("publish", func(t *testing.T) { // its producer ends with it
		p := rig.HTTPPython.Producer(t, rig.ProducerConfig{NameServer: first.Endpoint, Transactional: true})
		rolledBack = sendHalf(t, p, newTextMessage(a.topic), rig.Undecided, rig.Rollback)
		committed = sendHalf(t, p, newTimedTextMessage(a.topic, 12*time.Second), rig.Undecided, rig.Commit)
	})
	first.Kill()

	// A producer polls for the halves of a topic once it has sent one there.
	p := rig.HTTPNode.Producer(t, rig.ProducerConfig{NameServer: second.Endpoint, Transactional: true})
	own := sendHalf(t, p, newTextMessage(a.topic), rig.Commit, rig.Undecided)
	p.Checks.Await(t, rolledBack.Key)
	p.Checks.Await(t, committed.Key)
	a.expectAll(t, []sent{own, committed})
	a.expectAbsent(t, rolledBack)
}

// tminus's file lets the reader publish. The broker's does not, and never sees a half in its own topic.
func TestHTTPHeedsTheBrokersACL(t *testing.T) {
	rig.OnTurn(t, 0)
	t.Parallel()
	promoted := rig.Account{Credentials: rig.Reader.Credentials, Publish: true}
	invented := rig.Account{Credentials: unknownKey, Publish: true}
	for _, v := range rig.Sample(1, []rig.Version{rig.V497, rig.V550}) {
		inParallel(t, string(v), func(t *testing.T) {
			tminus := target(v).startGuarded(t, newACLFile(t, rig.Administrator, rig.Writer, promoted, invented))
			e := tminus.Endpoint
			topic := e.NewTopic(t, "orders")
			for _, account := range []rig.Account{promoted, invented} {
				sdk := rig.HTTPPython.As(account.Credentials)
				plain := sdk.Producer(t, rig.ProducerConfig{NameServer: e})
				halves := sdk.Producer(t, rig.ProducerConfig{NameServer: e, Transactional: true})
				_, err := plain.Try(rig.Sync, newTextMessage(topic))
				expectErrorWith(t, err, "AccessDenied")
				_, err = plain.Try(rig.Sync, newTimedTextMessage(topic, time.Hour))
				expectErrorWith(t, err, "AccessDenied")
				_, err = halves.Try(rig.Commit, newTextMessage(topic))
				expectErrorWith(t, err, "AccessDenied")
			}
			expectHeld(t, tminus, 0)
			writer, reader := rig.HTTPPython.As(rig.Writer.Credentials), rig.HTTPPython.As(rig.Reader.Credentials)
			passesATimedHalf(t, e, writer.To(reader), topic)
		})
	}
}
