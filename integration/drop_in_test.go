//go:build integration

package integration_test

import (
	"testing"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// These start many clients and several brokers, so they run with each other
// and apart from the rest of the suite.
func TestDropIn(t *testing.T) {
	rig.OnTurn(t, 0)
	// Servers start first: one that is starting would starve the clients that are running.
	rig.SharedClusters(t)
	rig.GuardedClusters(t)

	inParallel(t, "remedies", func(t *testing.T) { mendsWhatBreaksOn(t, rig.V497) })
	inParallel(t, "ONSAddr", servesItsAddressOverHTTP)
	inParallel(t, "namespace strip", strippedAndBareClientsMeet)
	inParallel(t, "namespace add", bareClientsJoinANamespace)
	inParallel(t, "accounts", guardsWithAccounts)
	inParallel(t, "the broker's accounts", heedsTheBrokersRefusal)
	inParallel(t, "accounts and new topics", createsTopicsOnlyForWriters)
	inParallel(t, "enforced TLS", enforcesTLS)
	inParallel(t, "permissive TLS", sharesPortsBetweenTLSAndPlain)
	inParallel(t, "client certificates", checksClientCertificates)
	inParallel(t, "upstream TLS", speaksTLSUpstream)
}
