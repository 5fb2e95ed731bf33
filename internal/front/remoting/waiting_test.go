package remoting

import "testing"

func TestRememberingARequestAllocatesNothing(t *testing.T) {
	requests := map[int32]note{0: {}}
	var id int32
	allocations := testing.AllocsPerRun(100, func() {
		id++
		requests[id] = note{sent: 1}
		delete(requests, id)
	})
	if allocations > 0 {
		t.Errorf("a note costs %v allocations; keep it within 128 bytes", allocations)
	}
}
