//go:build integration

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// parkingPeriod restates the product's.
const parkingPeriod = 10 * time.Minute

// revocableAccount sends about a quarter of the traffic, on all lanes. tminus's own --acl always has it.
var revocableAccount = rig.SecondWriter

var (
	lastingAccounts = rig.PlainACL(rig.Administrator, rig.Writer)
	allAccounts     = rig.PlainACL(rig.Administrator, rig.Writer, revocableAccount)
)

func startGuarded(t testing.TB) *upstream {
	t.Helper()
	c := rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{Name: "broker-a", ACL: allAccounts})
	c.Endpoint().AdministerAs(rig.Administrator.Credentials)
	file := filepath.Join(t.TempDir(), "plain_acl.yml")
	must(t, os.WriteFile(file, []byte(allAccounts), 0o600))

	up := newUpstream(t, c, queues)
	up.signer = rig.Writer.Credentials
	up.flags = []string{"--acl", file, "--test-clock"}
	return up
}

// revokeKey has the broker refuse one account for a parking period, which passes on the test clock.
var revokeKey = fault{
	name: "a key revoked", target: theBroker, lasts: 3 * time.Second,
	strike: func(w *world, r *replica) func() {
		broker := w.upstream.apache
		w.traffic.revoked.Store(true)
		broker.SetACL(w, lastingAccounts)
		refusal := broker.AwaitAnswer(w, revocableAccount.Credentials, codec.SystemError, codec.NoPermission)
		w.Logf("the broker answers the revoked key with code %d: %.120s", refusal.Code, refusal.Remark)
		return func() {
			w.passParkingPeriod(r)
			refused := r.list(w, adminapi.Filter{State: adminapi.Parked})
			// With fewer, a lane might not have two, and a period for each would go unnoticed.
			if least := 2 * queues * len(rig.Levels()[:3]); len(refused) < least {
				w.Errorf("only %d messages were parked, want %d or more", len(refused), least)
			}

			broker.SetACL(w, allAccounts)
			broker.AwaitAnswer(w, revocableAccount.Credentials, codec.Success)
			for _, m := range refused {
				_, err := r.api().Edit(w.Context(), adminapi.Retry, m.ID, adminapi.Edit{})
				must(w, err)
			}
			w.traffic.resting.Store(false)
			w.Logf("%d messages were parked and retried", len(refused))
		}
	},
}

// passParkingPeriod advances the clock once, and waits until every message is delivered or parked.
// It first stops the traffic and lets all of it fall due, so that the advance makes nothing early.
func (w *world) passParkingPeriod(r *replica) {
	w.traffic.resting.Store(true)
	time.Sleep(2*producerPatience + (longestDelay+wave)*time.Millisecond)
	if n, err := r.Metric("tminus_parked_messages"); err != nil || n > 0 {
		w.Errorf("%v messages are parked before the period is over; error %v", n, err)
	}

	w.advanced += parkingPeriod
	if err := r.TryAdvanceClock(parkingPeriod); err != nil {
		w.Log(err) // on a busy machine, the lanes may take longer than an advance waits
	}
	rig.Eventually(w, func() error {
		held, err := r.Metric("tminus_held_messages")
		if err == nil && held > 0 {
			return fmt.Errorf("one parking period has passed, and %v messages still wait", held)
		}
		return err
	})
}
