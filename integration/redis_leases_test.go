//go:build integration

package integration_test

import (
	"testing"

	"github.com/tminus-mq/tminus/delay/redisstore"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/leases/leasestest"
)

func runLeaseContract(t *testing.T, address string, crash func(*testing.T)) {
	leasestest.Run(t, func(t *testing.T) (leases.Store, func() leases.Store) {
		opts := redisstore.Options{Name: rig.Unique("leases"), Shards: 1}
		return openRedis(t, address, opts).Leases(), func() leases.Store {
			crash(t)
			return openRedis(t, address, opts).Leases()
		}
	})
}

func TestRedisKeepsTheContractOfLeases(t *testing.T) {
	t.Run("standalone", func(t *testing.T) {
		server := rig.StartRedis(t)
		runLeaseContract(t, server.URL(), func(t *testing.T) {
			server.Kill()
			server.Start(t)
		})
	})
	t.Run("cluster", func(t *testing.T) {
		rig.OnTurn(t, 3)
		runLeaseContract(t, rig.StartRedisCluster(t, 0).URL, func(*testing.T) {})
	})
}
