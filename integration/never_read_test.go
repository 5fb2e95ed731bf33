//go:build integration

package integration_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestClientsThatNeverRead(t *testing.T) {
	b := embeddedBystander(t)
	conn := b.dial(t)
	for range 4 {
		mustAccept(t, conn, sendOfSize(b.topic, 1<<20))
	}
	pull := rig.PullRequest(b.topic, 1, 0).Encode()
	b.outlasts(t, func() {
		// Eight clients ask for 500 MiB each.
		pourFrom(t, b.dial, 8, 5, bytes.Repeat(pull, 100))
		time.Sleep(3 * time.Second) // for the replies to pile up
	})
}
