package hold

import (
	"errors"
	"reflect"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
)

var fullEnvelope = Envelope{ID: "7F00000100002694", Due: 1_800_000_000_000, AccessKey: "shop", Send: codec.Send{
	Group: "GID_shop", Topic: "订单", Template: "TBW102", TemplateQueues: 4, Queue: 3, SysFlag: 1,
	BornTime: 1_700_000_000_000, Flag: -7,
	ReconsumeTimes: 2, MaxReconsumeTimes: new(int32(0)), Properties: codec.Pairs{{Name: "KEYS", Value: "a b"}},
	Body: []byte("body"),
}}

func TestAnEnvelopeKeepsEveryField(t *testing.T) {
	sealed := fullEnvelope.seal()
	if got, err := openEnvelope(sealed); err != nil || !reflect.DeepEqual(got, fullEnvelope) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for size := 1; size < len(sealed)-len("body"); size++ {
		if _, err := openEnvelope(sealed[:size]); !errors.Is(err, errDamaged) {
			t.Errorf("cut to %d bytes: %v", size, err)
		}
	}
	sealed[0]++
	if _, err := openEnvelope(sealed); !errors.Is(err, delay.ErrNewerFormat) {
		t.Errorf("in the next version: %v", err)
	}
}

func FuzzEnvelope(f *testing.F) {
	f.Add(fullEnvelope.seal())
	f.Fuzz(func(t *testing.T, payload []byte) {
		first, err := openEnvelope(payload)
		if err != nil {
			return
		}
		if second, err := openEnvelope(first.seal()); err != nil || string(second.seal()) != string(first.seal()) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
