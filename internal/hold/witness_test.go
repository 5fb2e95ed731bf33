package hold

import (
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

// The text is stored with each copy, so later versions must read it.
func TestAWitnessIsStoredAsText(t *testing.T) {
	const stored = `broker "a" at "10.0.0.1:10911" answered code 12 (store host "10.0.0.2:10911", "started ` +
		`1798000000000")`
	want := witness{broker: "a", addr: "10.0.0.1:10911", code: 12, host: "10.0.0.2:10911", run: "started 1798000000000"}
	const named = stored + ": FLUSH_SLAVE_TIMEOUT"
	for _, text := range []string{stored, named} {
		if got, err := parseWitness(text); err != nil || got != want || want.String() != named {
			t.Errorf("read %+v and %v; wrote %s", got, err, want)
		}
	}
}

func FuzzWitness(f *testing.F) {
	f.Add(`a" at "b`, "订单\n\xff", int32(11))
	f.Fuzz(func(t *testing.T, broker, run string, code int32) {
		_, _ = parseWitness(broker) // it must not panic
		want := witness{broker: broker, addr: run, code: codec.Code(code), run: run}
		if got, err := parseWitness(want.String()); err != nil || got != want {
			t.Errorf("%+v came back as %+v and %v", want, got, err)
		}
	})
}
