package broker

import "sync"

const meterSeconds = 10

// meter measures messages a second, over the last ten whole seconds. Times are
// epoch milliseconds.
type meter struct {
	mu      sync.Mutex
	buckets [meterSeconds + 1]struct{ second, count int64 }
}

func (m *meter) add(now int64, n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	second := now / 1000
	bucket := &m.buckets[uint64(second)%uint64(len(m.buckets))]
	if bucket.second != second {
		bucket.second, bucket.count = second, 0
	}
	bucket.count += int64(n)
}

func (m *meter) rate(now int64) float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	var total int64
	for _, bucket := range m.buckets {
		if age := now/1000 - bucket.second; age >= 1 && age <= meterSeconds {
			total += bucket.count
		}
	}
	return float64(total) / meterSeconds
}
