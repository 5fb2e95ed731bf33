//go:build integration

// Package setups_test runs tminus in front of brokers that need special settings, such as
// replication, DLedger, ACL 2.0 or Apache's proxy. Each test starts its own servers, which
// is too slow for CI. Run it with `make setups`.
package setups_test

import (
	"os"
	"testing"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
