package hold

import (
	"bytes"
	"testing"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/timers"
)

func FuzzStaged(f *testing.F) {
	entry := delay.Entry{ID: delay.MakeID(1, delay.Lane{}), Lane: delay.Lane{Level: 3}, Accepted: 5, Timer: "name"}
	step := timers.Step{Message: fullEnvelope.message(entry, ""), Twin: 7, Absolute: true, By: "by"}
	full := (&staged{step: step, properties: "a\x01b\x02"}).encode()
	if got, err := openStaged(full, "a"); err != nil || !bytes.Equal(got.encode(), full) {
		f.Fatalf("%+v came back as %+v, %v", step, got, err)
	}
	f.Add(full)
	f.Fuzz(func(t *testing.T, body []byte) {
		first, err := openStaged(body, "a")
		if err != nil {
			return
		}
		if second, err := openStaged(first.encode(), "a"); err != nil || !bytes.Equal(first.encode(), second.encode()) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
