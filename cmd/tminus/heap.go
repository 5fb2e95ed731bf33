package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// By default Go collects when the heap has doubled. That is too often for a server that only relays, whose heap is
// tiny. And it wastes memory in one that has a full cache, or thousands of waiting connections.
const (
	// garbageBytes is how much may be allocated between two collections.
	garbageBytes = 32 << 20
	// leastGarbagePercent takes over in a large heap, so that the collector's work for each byte is bounded.
	leastGarbagePercent = 25
)

var startPacing = sync.OnceFunc(paceCollector)

// paceCollector sets when the next collection starts, now and after each one.
func paceCollector() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	const leastHeap = 4 << 20 // which the runtime assumes
	inUse := max(samples[0].Value.Uint64()+samples[1].Value.Uint64(), leastHeap)
	debug.SetGCPercent(max(int(100*garbageBytes/inUse), leastGarbagePercent))

	// The next collection finds this unreachable. An object without a pointer might share its block with a live one.
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollector() }, struct{}{})
}
