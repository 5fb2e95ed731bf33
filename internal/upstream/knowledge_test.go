package upstream_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/delay/pebblestore"
	"github.com/tminus-mq/tminus/internal/upstream"
)

func TestAnEmptyScheduleKeepsItsUpstreamOnlyIfShared(t *testing.T) {
	quiet := slog.New(slog.DiscardHandler)
	meta, err := pebblestore.Open(t.TempDir(), pebblestore.Options{Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = meta.Close() }()

	for _, start := range []struct {
		names         string
		shared, adopt bool
		refusal       string
	}{
		{names: "a:1", shared: true},
		{
			names: "b:1", shared: true,
			refusal: "belongs to upstream a:1, and this is b:1; give another deployment its own --name",
		},
		{names: "a:1;c:1", shared: true},
		{names: "b:1", shared: true, adopt: true},
		{names: "a:1", shared: true, refusal: "belongs to upstream b:1"},
		{names: "a:1"},
	} {
		c, err := upstream.Open(t.Context(), upstream.Config{
			NameServers: strings.Split(start.names, ";"), Shared: start.shared, Adopt: start.adopt, Meta: meta,
			Logger: quiet,
			Dial:   func(context.Context, string) (net.Conn, error) { return nil, errors.New("down") },
		})
		if err == nil {
			c.Close()
		}
		if (err == nil) != (start.refusal == "") || !strings.Contains(fmt.Sprint(err), start.refusal) {
			t.Errorf("%+v: got error %v", start, err)
		}
	}
}
