//go:build integration

package integration_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestAFullDisk(t *testing.T) {
	rig.OnTurn(t, 1)
	t.Run("embedded", func(t *testing.T) { fillsTheDisk(t) })
	t.Run("with an upstream", func(t *testing.T) {
		fillsTheDisk(t, "--upstream", string(rig.StartEmbedded(t).Endpoint))
	})
}

// incompressible returns 64 KiB that follow from the key.
func incompressible(key string) []byte {
	var seed [32]byte
	copy(seed[:], key)
	body := make([]byte, 64<<10)
	_, _ = rand.NewChaCha8(seed).Read(body) // it cannot fail
	return body
}

// fillToTheFloor sends until the refusals last. The first ones may not, because at the floor
// tminus deletes its spare logs.
func fillToTheFloor(t *testing.T, diskSize int, sendNext func() codec.Code) {
	t.Helper()
	for accepted, refusals := 0, 0; refusals < 20; {
		switch code := sendNext(); {
		case code == codec.ServiceNotAvailable:
			refusals++
			time.Sleep(100 * time.Millisecond)
		case code == codec.Success && accepted<<16 < diskSize:
			accepted++
			refusals = 0
		default:
			t.Fatalf("after %d messages a send got code %d, want 14", accepted, code)
		}
	}
}

func fillsTheDisk(t *testing.T, flags ...string) {
	const (
		defaultFloor = 256 << 20
		room         = 256 << 20 // Pebble sets much of it aside for its logs
	)
	disk, small := rig.SmallDisk(t, defaultFloor+room)
	tminus := rig.StartTminus(t, append(flags, "--test-clock", "--data-dir", filepath.Join(disk, "data"))...)
	topic := tminus.Endpoint.NewTopic(t, "orders").Name
	conn := dialBroker(t, tminus.Endpoint, topic)

	acknowledged := make(map[string]bool)
	sendNext := func() codec.Code {
		key := rig.Unique("order")
		send := sendInAnHour(topic, key)
		send.Body = incompressible(key)
		reply := conn.Call(t, send.Command())
		if reply.Code == codec.Success {
			acknowledged[key] = true
		}
		return reply.Code
	}
	for range 100 {
		if code := sendNext(); code != codec.Success {
			t.Fatalf("with room on the disk, a send got code %d", code)
		}
	}

	neighbour := filepath.Join(disk, "neighbour")
	if !small {
		t.Log("no file system can be mounted, so the floor is raised above the real disk's free space")
		tminus.Stop(t)
		tminus.Start(t, "--min-free-disk", fmt.Sprint(int64(1)<<60))
		conn = dialBroker(t, tminus.Endpoint, topic)
	}
	fillToTheFloor(t, defaultFloor+room, sendNext)
	if small {
		// Another program takes more, so that the disk stays below its floor.
		must(t, os.WriteFile(neighbour, make([]byte, defaultFloor/4), 0o600))
	}
	if code := sendNext(); code != codec.ServiceNotAvailable {
		t.Errorf("below the floor a send got code %d, want 14", code)
	}

	tminus.AdvanceClock(t, 2*time.Hour)
	stored := tminus.Endpoint.AwaitStored(t, topic, len(acknowledged))
	t.Logf("%d messages were acknowledged, and %d released", len(acknowledged), len(stored))
	for _, record := range stored {
		if !acknowledged[record.Key()] || !bytes.Equal(record.Body, incompressible(record.Key())) {
			t.Errorf("%s was refused, repeated or damaged", record.Key())
		}
		delete(acknowledged, record.Key())
	}
}

func TestAPurgeMakesRoomOnAFullDisk(t *testing.T) {
	rig.OnTurn(t, 1)
	const size = (256 + 128) << 20 // the default floor, and some room
	disk, small := rig.SmallDisk(t, size)
	if !small {
		t.Skip("no file system can be mounted")
	}
	tminus := rig.StartEmbedded(t, "--data-dir", filepath.Join(disk, "data"))
	topic := tminus.Endpoint.NewTopic(t, "orders").Name
	conn := dialBroker(t, tminus.Endpoint, topic)
	sendNext := func() codec.Code {
		key := rig.Unique("order")
		send := sendInAnHour(topic, key)
		send.Body = incompressible(key)
		return conn.Call(t, send.Command()).Code
	}
	fillToTheFloor(t, size, sendNext)
	// Another program takes more, so that only the messages' own space is enough.
	must(t, os.WriteFile(filepath.Join(disk, "neighbour"), make([]byte, 20<<20), 0o600))
	tminus.Pending(t, "", "purge", "--all", "--yes")
	rig.Eventually(t, func() error {
		if code := sendNext(); code != codec.Success {
			return fmt.Errorf("after the purge a send got code %d", code)
		}
		return nil
	})
}
