//go:build integration

package faults

import (
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// startControlled returns once the slave has the topic, and the master has its word for each send.
func startControlled(t testing.TB) *upstream {
	t.Helper()
	c := rig.StartControlledCluster(t, "inSyncReplicas=2")
	up := newUpstream(t, c.Cluster, queues)
	up.controlled = c
	c.Brokers[0].AwaitAnswer(t, rig.Credentials{}, codec.Success)
	c.Brokers[1].AwaitTopic(t, topic)
	return up
}

// startQuietly begins no sends while a broker starts, or a slow start would pile up minutes of them.
func (w *world) startQuietly(b *rig.Broker) {
	w.traffic.resting.Store(true)
	b.Start(w)
	w.traffic.resting.Store(false)
}

// failBrokerOver loses all that a master stored while its slave was down. In between, it kills a
// replica, so that the copies must be in the store. Only what the new master has counts as delivered.
var failBrokerOver = fault{
	name: "a master broker killed after its slave", target: theBroker, leaves: returned, ambushes: true,
	strike: func(w *world, r *replica) func() {
		cluster := w.upstream.controlled
		old, heir := cluster.Brokers[0], cluster.Brokers[1]
		w.ambush("the slave killed", r, beforeSending, func(delay.ID) { heir.Kill() })
		reply := old.AwaitAnswer(w, rig.Credentials{}, codec.FlushSlaveTimeout, codec.SlaveNotAvailable)
		w.Logf("without its slave, the master answers code %d", reply.Code)
		w.awaitFlow()

		w.strike([]fault{kill})
		w.awaitFlow()

		w.ambush("the master killed", r, beforeSending, func(delay.ID) { old.Kill() })
		// A copy may be sent again only if the old master took it. The slave may have it all the same.
		w.history.outages = append(w.history.outages, outage{0, int64(rig.Now()), everyReplica, kept})
		w.startQuietly(heir)
		cluster.AwaitMaster(w, heir)
		w.reader.line.close()
		w.reader = w.upstream.newReader(heir.Addr)

		return func() {
			w.awaitFlow() // the new master has no slave either
			w.startQuietly(old)
			cluster.AwaitSlave(w, old)
			heir.AwaitAnswer(w, rig.Credentials{}, codec.Success)
			for _, r := range w.replicas {
				r.AwaitMetric(w, "tminus_unconfirmed_messages", 0)
			}
		}
	},
	confirm: func(w *world) {
		resent := map[string]bool{}
		for _, r := range w.history.records {
			if w.history.wasSentAgain(r, kept) {
				resent[r.key] = true
			}
		}
		w.Logf("%d copies were sent again", len(resent))
		if len(resent) == 0 {
			w.Errorf("no copy was sent again, so the fail-over put nothing at risk")
		}
	},
}
