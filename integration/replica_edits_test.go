//go:build integration

package integration_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// The same races on Pebble are in internal/server.
func TestEditsRaceAcrossReplicas(t *testing.T) {
	rig.OnTurn(t, 2, 3)
	t.Parallel()
	const count = 200
	upstream := rig.StartEmbedded(t)
	flags := append(storeFlags["redis"](t, "appendfsync no"), "--upstream", string(upstream.Endpoint))
	replicas := []*rig.Tminus{rig.StartTminus(t, flags...), rig.StartTminus(t, flags...)}
	first := replicas[0]
	replicas[1].Pending(t, "", "import", "../cmd/tminus/testdata/export-1.jsonl")
	entry, err := adminapi.ParseEntry([]byte(first.Pending(t, "", "export", "--state", "waiting")))
	must(t, err)
	first.Pending(t, "", "purge", "--all", "--yes")

	// Two exports of the same messages, which are spread over four queues.
	var ids []string
	exports := make([]string, 2)
	entry.Due = adminapi.Time(rig.Now().Add(time.Hour))
	for n := range count {
		entry.Number = int64(n + 1)
		entry.Queue = int32(n % 4)
		entry.ID = fmt.Sprintf("%s%04X%02X", entry.ID[:26], n+100, n%4)
		ids = append(ids, entry.ID)
		for i := range exports {
			entry.Export = fmt.Sprint("export", i)
			line, err := json.Marshal(entry)
			must(t, err)
			exports[i] += string(line) + "\n"
		}
	}
	race := func(times int, f func(n int, api adminapi.Client) error) {
		var all sync.WaitGroup
		for n := range times {
			all.Go(func() {
				if err := f(n, replicas[n%2].API()); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
	}
	held := func() []adminapi.Message {
		page, err := first.API().List(t.Context(), adminapi.Filter{}, "", 1000)
		must(t, err)
		return page.Messages
	}

	race(4, func(n int, api adminapi.Client) error {
		_, err := api.Import(t.Context(), []byte(exports[n/2]), adminapi.ImportOptions{Queues: n + 1})
		return err
	})
	first.Pending(t, first.Pending(t, "", "export"), "import", "--queues", "1", "-")
	if got := len(held()); got != count {
		t.Fatalf("after the imports %d are held, want %d", got, count)
	}

	race(20, func(_ int, api adminapi.Client) error {
		_, err := api.Edit(t.Context(), adminapi.Reschedule, ids[0], adminapi.Edit{By: "1h"})
		return err
	})
	if moved := held()[count-1].Due.Time().Sub(entry.Due.Time()); moved != 20*time.Hour {
		t.Errorf("twenty postponements by 1h moved it by %s", moved)
	}

	// Even messages are moved out of the purge's range, and odd ones within it, to its start.
	spared := map[string]bool{ids[0]: true}
	race(2, func(n int, api adminapi.Client) error {
		if n == 0 {
			soon := adminapi.Filter{DueBefore: adminapi.Time(rig.Now().Add(2 * time.Hour))}
			_, err := api.Purge(t.Context(), adminapi.Purge{Filter: soon})
			return err
		}
		for i := 1; i < count; i++ {
			edit := adminapi.Edit{Delay: []string{"10h", "10m"}[i%2]}
			answer, err := api.Edit(t.Context(), adminapi.Reschedule, ids[i*37%count], edit)
			if err != nil && answer.Outcome != adminapi.NotFound {
				return err
			}
			if err == nil && i%2 == 0 {
				spared[ids[i*37%count]] = true
			}
		}
		return nil
	})
	left := held()
	for _, m := range left {
		if !spared[m.ID] {
			t.Errorf("%s matched all along, and is still held", m.ID)
		}
	}
	if len(left) != len(spared) {
		t.Errorf("%d are held, and %d were moved out of the purge's range", len(left), len(spared))
	}

	first.Pending(t, "", "purge", "--all", "--yes")
	for _, queues := range []string{"1", "2", "3", "4"} {
		out := first.Pending(t, exports[0], "import", "--queues", queues, "-")
		if !strings.HasPrefix(out, "imported 0 ") {
			t.Errorf("with --queues %s, after the purge: %s", queues, out)
		}
	}
}
