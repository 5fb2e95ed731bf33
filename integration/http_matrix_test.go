//go:build integration

package integration_test

import (
	"testing"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

var httpTable = table{page: "../docs/http.md", columns: httpColumns, rows: httpRows, inSample: inHTTPSample}

var httpColumns = []column{
	{heading: "Python 1.0.3", lib: rig.HTTPPython, alsoOn: []target{target(rig.V451)}},
	{heading: "Node 1.0.4", lib: rig.HTTPNode, alsoOn: []target{target(rig.V451)}},
	{heading: "Java 1.0.3.2", lib: rig.HTTPJava, alsoOn: []target{target(rig.V451)}},
}

var httpRows = []row{
	{"timed", "Tags, keys, properties and `StartDeliverTime`", 0, plainSetup, onEndpoint(publishesOverHTTP)},
	{"names", "Named timers", 0, plainSetup, onEndpoint(namesTimersOverHTTP)},
	{"ordered", "Order by key", 0, plainSetup, onEndpoint(keepsOrderOverHTTP)},
	{"partial", "An acknowledgement that partly fails", 0, plainSetup, onEndpoint(learnsOfRefusedHandles)},
	{"dead-letters", "Redelivery and dead letters", 0, withFlags("--http-invisible", httpInvisible.String()),
		onEndpoint(retriesOverHTTP)},
	{"halves", "Halves and checks, with and without a delay", 0, plainSetup, onEndpoint(decidesHalvesOverHTTP)},
	{"binary", "A batch with a body that is not text", 0, plainSetup, onEndpoint(survivesABinaryBody)},
	{"new-topic", "First publish to a new topic", 0, plainSetup, onEndpoint(publishesToANewTopic)},
	{"strip", "`--namespace strip`", 0, stripSetup, onEndpoint(losesItsInstanceID)},
	{"add", "`--namespace add=ID`", 0, addSetup, onEndpoint(gainsAnInstanceID)},
	{"acl", "`--acl`", 0, aclOnAnyBroker, onEndpoint(signsOverHTTP)},
	{"tls", "`--tls-mode enforcing`", rig.TLS, tlsSetup,
		onEndpoint(func(t *testing.T, e rig.Endpoint, lib *rig.Library) { publishesOverHTTP(t, e, lib.OverTLS()) })},
}

// inHTTPSample picks two rows for each SDK, on one target.
func inHTTPSample(r, c, to int) bool {
	const every, targets = 6, 4
	rotation, _ := rig.Rotation()
	return (r+2*c+rotation)%every == 0 && (c+rotation/every)%targets == to
}

func TestHTTPMatrix(t *testing.T) {
	httpTable.checkPage(t)
	if !wholeMatrix() {
		t.Parallel()
	}
	httpTable.run(t)
}
