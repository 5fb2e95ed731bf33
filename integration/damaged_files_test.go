//go:build integration

package integration_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// holdNoise has tminus hold messages for an hour, and returns their topic.
func holdNoise(t *testing.T, tminus *rig.Tminus, count int) string {
	topic := tminus.Endpoint.NewTopic(t, "orders").Name
	conn := dialBroker(t, tminus.Endpoint, topic)
	for range count {
		key := rig.Unique("order")
		send := sendInAnHour(topic, key)
		send.Body = incompressible(key)
		if reply := conn.Call(t, send.Command()); reply.Code != codec.Success {
			t.Fatalf("a send got code %d", reply.Code)
		}
	}
	return topic
}

func TestFourBytesOverwrittenInABlobFile(t *testing.T) {
	t.Parallel()
	const count = 20
	tminus := rig.StartEmbedded(t, "--test-clock")
	topic := holdNoise(t, tminus, count)
	tminus.Stop(t)

	blobs, err := filepath.Glob(filepath.Join(tminus.DataDir, "schedule", "*.blob"))
	must(t, err)
	path := blobs[len(blobs)-1]
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt([]byte("XXXX"), 32<<10)
	must(t, errors.Join(err, file.Close()))

	tminus.Start(t)
	tminus.AdvanceClock(t, 2*time.Hour)
	for _, record := range tminus.Endpoint.AwaitStored(t, topic, count-1) {
		if !bytes.Equal(record.Body, incompressible(record.Key())) {
			t.Errorf("%s arrived damaged", record.Key())
		}
	}
	if log := tminus.Log(t); strings.Count(log, `"file":"`+path) != 1 {
		t.Errorf("want one line that names %s:\n%s", path, log)
	}
	tminus.Stop(t)
	tminus.Start(t)
	if tminus.Held != 0 || tminus.Parked != 1 {
		t.Errorf("%d are held and %d parked, want 0 and 1", tminus.Held, tminus.Parked)
	}
}

func TestALogCleanUpAfterAStop(t *testing.T) {
	t.Parallel()
	tminus := rig.StartEmbedded(t, "--test-clock")
	delivered := holdNoise(t, tminus, 2)
	tminus.AdvanceClock(t, 2*time.Hour)
	holdNoise(t, tminus, 3)
	tminus.Stop(t)

	for _, database := range []string{"schedule", "broker/topics", "broker/retries"} {
		logs, err := filepath.Glob(filepath.Join(tminus.DataDir, database, "*.log"))
		if must(t, err); len(logs) == 0 {
			t.Fatalf("%s has no log", database)
		}
		for _, log := range logs {
			must(t, os.Remove(log))
		}
	}
	tminus.Start(t)
	if tminus.Held != 3 {
		t.Errorf("%d are held, want 3", tminus.Held)
	}
	tminus.Endpoint.AwaitStored(t, delivered, 2)
}
