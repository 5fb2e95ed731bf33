package remoting

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

func frameOf(opaque int32, size int) codec.Frame {
	c := codec.NewRequest(1)
	c.Opaque, c.Body = opaque, bytes.Repeat([]byte{byte(opaque)}, size)
	return c.Encode()
}

func TestFilterMatchesEditingCopies(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var run, want []byte
		var edits []func(codec.Frame) codec.Frame
		for n := range 1 + r.Int32N(6) {
			size := r.IntN(300)
			edit := []func(codec.Frame) codec.Frame{
				func(f codec.Frame) codec.Frame { return f },
				func(codec.Frame) codec.Frame { return nil },
				func(f codec.Frame) codec.Frame { return f.TrimBody(len(f.Body()) / 2) },
				func(codec.Frame) codec.Frame { return frameOf(99, size) },
			}[r.IntN(4)]
			f := frameOf(n, r.IntN(100))
			run, want, edits = append(run, f...), append(want, edit(slices.Clone(f))...), append(edits, edit)
		}
		got, err := filter(slices.Clip(run),
			func(f codec.Frame, h codec.Head) codec.Frame { return edits[h.Opaque](f) })
		if err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %q, %v\nwant %q", got, err, want)
		}
	}
}

func TestAnUntouchedRunIsNotCopied(t *testing.T) {
	run := slices.Concat(frameOf(1, 10), frameOf(2, 0), frameOf(3, 1000))
	got, err := filter(run, func(f codec.Frame, _ codec.Head) codec.Frame { return f })
	if err != nil || len(got) != len(run) || &got[0] != &run[0] {
		t.Errorf("got %d of %d bytes, %v", len(got), len(run), err)
	}
}
