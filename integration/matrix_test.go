//go:build integration

package integration_test

import (
	"slices"
	"testing"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const matrixPage = "../docs/compatibility.md"

var remotingTable = table{matrixPage, matrixColumns, matrixRows, inSample}

var matrixColumns = []column{
	{"ONS 1.7.9", rig.ONS179, nil}, {"ONS 1.8.0", rig.ONS180, nil}, {"ONS 1.8.4", rig.ONS184, nil},
	{"ONS 1.8.8.8", rig.ONS1888, nil}, {"ali-ons", rig.AliONS, nil}, {"Python", rig.Python, nil},
	{"Java 4.2.0", rig.Java420, nil}, {"Java 4.9.7", rig.Java497, nil}, {"Java 5.5.0", rig.Java550, nil},
	{"Spring", rig.Spring, nil}, {"Go", rig.Go, nil},
}

var matrixRows = []row{
	{"timed", "`__STARTDELIVERTIME`", 0, plainSetup, onEndpoint(sendsSynchronously)},
	{"levels", "`DELAY` levels", rig.DelayLevels, plainSetup, onEndpoint(honoursDelayLevels)},
	{"timers", "`TIMER_*` properties", 0, plainSetup, onEndpoint(honoursTimerProperties)},
	{"modes", "Asynchronous and one-way sends", rig.Modes, plainSetup, onEndpoint(sendsInEveryMode)},
	{"batch", "Batch sends", rig.Batches, plainSetup, onEndpoint(sendsABatch)},
	{"ordered", "Order by key", 0, plainSetup, onEndpoint(keepsOrderByKey)},
	{"transactions", "Transactions and check-backs", rig.Transactions, plainSetup, onEndpoint(settlesTransactions)},
	{"dead-letters", "Retries and dead letters", 0, plainSetup, onEndpoint(retriesToDeadLetter)},
	{"rebalance", "Rebalancing", 0, plainSetup, onEndpoint(rebalancesTwoConsumers)},
	{"new-topic", "First send to a new topic", 0, plainSetup, onEndpoint(sendsToANewTopic)},
	{"new-group", "First retry of a new group", 0, plainSetup, onEndpoint(retriesInANewGroup)},
	{"transaction-ids", "ONS: `getMsgID()` in a transaction", rig.ONSAPI, plainSetup, onEndpoint(showsTransactionIDs)},
	{"immunity", "ONS: `CheckImmunityTimeInSeconds`", rig.ONSAPI, plainSetup, onEndpoint(honoursCheckImmunity)},
	{"pull", "ONS: `PullConsumer`", rig.Pulling, plainSetup, onEndpoint(feedsAPullConsumer)},
	{"onsaddr", "ONS: `ONSAddr`, by `/nsaddr`", rig.AddressURLs, plainSetup, findsTminusByURL},
	{"strip", "`--namespace strip`", rig.Namespaces, stripSetup, onEndpoint(losesItsNamespace)},
	{"add", "`--namespace add=ID`", 0, addSetup, onEndpoint(gainsANamespace)},
	{"acl", "`--acl`", rig.Signing, aclSetup, onEndpoint(signsItsRequests)},
	{"tls", "`--tls-mode enforcing`", rig.TLS, tlsSetup, onEndpoint(speaksTLS)},
}

func onEndpoint(run func(*testing.T, rig.Endpoint, *rig.Library)) func(*testing.T, *rig.Tminus, *rig.Library) {
	return func(t *testing.T, tminus *rig.Tminus, lib *rig.Library) { run(t, tminus.Endpoint, lib) }
}

// A target is the broker behind tminus: an Apache release, or the embedded one.
type target rig.Version

const embeddedTarget target = "embedded"

var targets = []target{embeddedTarget, target(rig.V497), target(rig.V550)}

func (to target) start(t *testing.T, flags ...string) *rig.Tminus {
	t.Helper()
	if to == embeddedTarget {
		return rig.StartEmbedded(t, flags...)
	}
	return rig.SharedCluster(t, rig.Version(to)).Proxy(t, flags...)
}

// A setup is a way of running tminus. The rows that have the same one share a server on each target.
type setup struct {
	start func(*testing.T, target) *rig.Tminus
}

func withFlags(flags ...string) *setup {
	return &setup{func(t *testing.T, to target) *rig.Tminus { return to.start(t, flags...) }}
}

var (
	plainSetup = withFlags()
	stripSetup = withFlags("--namespace", "strip")
	addSetup   = withFlags("--namespace", "add="+instanceID)
	tlsSetup   = &setup{func(t *testing.T, to target) *rig.Tminus { return to.startTLSOnly(t) }}
	aclSetup   = &setup{func(t *testing.T, to target) *rig.Tminus {
		return to.startGuarded(t, newACLFile(t, rig.Accounts...))
	}}
)

// inSample picks the cells of an ordinary run, each on one target: every eighth
// row, and every fourth for the clients that few other tests drive. Each of these cells
// is on each target in one of 24 rotations, or in two.
func inSample(r, c, to int) bool {
	if slices.Contains([]string{"rebalance", "new-group", "immunity", "tls"}, matrixRows[r].name) {
		return false // these are slow, and other tests have them
	}
	every := 8
	if slices.Contains([]*rig.Library{rig.AliONS, rig.Python, rig.Spring}, matrixColumns[c].lib) {
		every = 4
	}
	rotation, _ := rig.Rotation()
	return (r+c+rotation)%every == 0 && (r+c+rotation/8)%len(targets) == to
}

func TestMatrix(t *testing.T) {
	rig.SharedClusters(t)
	if wholeMatrix() {
		inParallel(t, "remedies", func(t *testing.T) { mendsWhatBreaksOn(t, rig.V451) })
	}
	remotingTable.run(t)
}

func TestMatrixHasAScenarioUnlessItSaysNotApplicable(t *testing.T) {
	t.Parallel()
	remotingTable.checkPage(t)
}

// This is why the table has n/a there, though the library has the call.
func TestPythonBatchesAreOneMessageToAStockBroker(t *testing.T) {
	t.Parallel()
	e := rig.SharedCluster(t, rig.V497).Endpoint()
	topic := e.NewTopic(t, "orders")
	rig.Python.Producer(t, rig.ProducerConfig{NameServer: e}).Send(t, rig.Batch, newMessage(topic), newMessage(topic))
	if stored := e.AwaitStored(t, topic.Name, 1); len(stored) != 1 || stored[0].Key() != "" {
		t.Errorf("the broker unpacked the batch: it has %d messages, the first with key %q",
			len(stored), stored[0].Key())
	}
}
