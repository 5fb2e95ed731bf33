//go:build integration

package integration_test

import (
	"testing"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

var grpcTable = table{matrixPage, grpcColumns, grpcRows, inGRPCSample}

var oldestBroker = []target{target(rig.V451)}

var grpcColumns = []column{
	{"ONS 2.0.0", rig.ONS200, nil}, {"ONS 2.0.11", rig.ONS2011, nil},
	{"Java 5.0.7", rig.GRPCJava507, oldestBroker}, {"Java 5.2.0", rig.GRPCJava520, oldestBroker},
	{"Python", rig.GRPCPython, nil}, {"Node.js", rig.GRPCNode, nil},
}

var grpcRows = []row{
	{"timed", "Plain and timed sends, to a push consumer", 0, grpcSetup, onEndpoint(feedsAPushConsumer)},
	{"modes", "Asynchronous sends; ONS: one-way too", 0, grpcSetup, onEndpoint(sendsWithoutWaiting)},
	{"new-topic", "First send to a new topic", 0, grpcSetup, onEndpoint(sendsToANewTopic)},
	{"simple", "`SimpleConsumer`", rig.Receiving, grpcSetup, onEndpoint(feedsASimpleConsumer)},
	{"invisible", "`changeInvisibleDuration`", rig.Receiving, grpcSetup, onEndpoint(hidesUntilDead)},
	{"tags", "Tag filters", 0, grpcSetup, onEndpoint(filtersByTag)},
	{"sql", "SQL92 filters", 0, sqlSetup, onEndpoint(filtersBySQL)},
	{"ordered", "Order by key", 0, grpcSetup, onEndpoint(keepsOrderByKey)},
	{"dead-letters", "Retries and dead letters", 0, grpcSetup, onEndpoint(failsUntilDead)},
	{"ordered-retries", "Retries and dead letters, in order", 0, grpcSetup, onEndpoint(holdsAKeyBehindAFailure)},
	{"transactions", "Transactions and check-backs", rig.Transactions, grpcSetup, onEndpoint(settlesTransactions)},
	{"delayed-commit", "A delay in a transaction", rig.Transactions, grpcSetup, onEndpoint(delaysATransaction)},
	{"named", "Named timers", 0, grpcSetup, onEndpoint(replacesAndCancelsTimers)},
	{"recall", "Recall", rig.Recalls, grpcSetup, onEndpoint(recallsOverGRPC)},
	{"broadcast", "ONS: broadcast", rig.ONSAPI, grpcSetup, onEndpoint(broadcasts)},
	{"to-remoting", "To a remoting consumer", 0, grpcSetup, onEndpoint(reachesARemotingConsumer)},
	{"from-remoting", "From a remoting producer, compressed", 0, grpcSetup, onEndpoint(readsARemotingProducer)},
	{"instance", "Instance ids", rig.Namespaces, grpcSetup, onEndpoint(keepsItsInstance)},
	{"strip", "`--namespace strip`", rig.Namespaces, stripSetup, onEndpoint(losesItsInstance)},
	{"add", "`--namespace add=ID`", 0, addSetup, onEndpoint(gainsAnInstance)},
	{"acl", "`--acl`", rig.Signing, aclOnAnyBroker, onEndpoint(signsItsCalls)},
}

var (
	grpcSetup = withFlags("--ordered-groups", rig.OrderlyGroup+"*")

	// The shared brokers have no SQL filters, as Apache's have none by default.
	sqlSetup = &setup{func(t *testing.T, to target) *rig.Tminus {
		if to == embeddedTarget {
			return to.start(t)
		}
		broker := rig.BrokerConfig{Name: "broker-a", Settings: []string{"enablePropertyFilter=true"}}
		return rig.StartCluster(t, rig.Version(to), 1, broker).Proxy(t)
	}}

	// aclOnAnyBroker is aclSetup, but 4.5.1 stands for a broker that has no accounts of its own.
	aclOnAnyBroker = &setup{func(t *testing.T, to target) *rig.Tminus {
		if to != target(rig.V451) {
			return aclSetup.start(t, to)
		}
		tminus := to.start(t, "--acl", string(newACLFile(t, rig.Accounts...)))
		tminus.Endpoint.AdministerAs(rig.Administrator.Credentials)
		return tminus
	}}
)

// inGRPCSample picks two clients, since each costs a process, and every seventh row on one target.
func inGRPCSample(r, c, to int) bool {
	const javaColumns, every = 4, 7
	rotation, _ := rig.Rotation()
	if grpcRows[r].setup == sqlSetup && to > 0 { // which would start a cluster
		return false
	}
	return (c == rotation%javaColumns || c == javaColumns+rotation%2) &&
		(r+c+rotation)%every == 0 && to == rotation%len(targets)
}

func TestGRPCMatrix(t *testing.T) { grpcTable.run(t) }

func TestGRPCMatrixHasAScenarioUnlessItSaysNotApplicable(t *testing.T) {
	t.Parallel()
	grpcTable.checkPage(t)
}
