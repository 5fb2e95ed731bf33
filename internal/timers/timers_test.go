package timers_test

import (
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/pebblestore"
	"github.com/tminus-mq/tminus/internal/timers/timerstest"
)

// The integration tests run the same suite on Redis.
func TestOnPebble(t *testing.T) {
	timerstest.Run(t, func(t *testing.T) delay.Store {
		opts := pebblestore.Options{FS: vfs.NewMem(), Logger: slog.New(slog.DiscardHandler)}
		store, err := pebblestore.Open("db", opts)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := store.Close(); err != nil {
				t.Error(err)
			}
		})
		return store
	})
}
