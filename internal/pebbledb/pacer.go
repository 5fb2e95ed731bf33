package pebbledb

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	pacerTick = 100 * time.Millisecond
	// rushBytes within one tick make a rush.
	rushBytes = 400 << 10
	// maxDebt is how much may be written while compactions wait. In memtables of 16 MiB
	// it stays far below the 50 at which Pebble stops writes.
	maxDebt = 160 << 20
	// restTicks is how long no compaction starts after one has failed. Pebble would repeat it at once.
	restTicks = int(5 * time.Second / pacerTick)
)

// Pacer is a [pebble.CompactionScheduler] that runs one compaction at a time, and starts none during
// a short rush of writes. A burst then has the processors to itself, and what it wrote is
// compacted once instead of several times. A rush that outlasts its debt gets no more favours
// until compactions have caught up.
type Pacer struct {
	// Urgent is set while compactions must not wait, because disk space depends on them.
	Urgent  atomic.Bool
	written atomic.Int64 // since the last tick

	db     pebble.DBForCompaction
	freed  chan struct{}
	stop   chan struct{}
	worker sync.WaitGroup

	mu      sync.Mutex // never held across a call to db
	running bool
	rushed  bool  // in the last tick
	debt    int64 // written in rushes since no compaction was last waiting
	resting int   // ticks
}

// Wrote counts a write to the database.
func (p *Pacer) Wrote(bytes int) { p.written.Add(int64(bytes)) }

// Register implements [pebble.CompactionScheduler].
func (p *Pacer) Register(_ int, db pebble.DBForCompaction) {
	p.db = db
	p.freed = make(chan struct{}, 1)
	p.stop = make(chan struct{})
}

// start gives back the permit that [Open] held.
func (p *Pacer) start() {
	permit{p}.Done()
	p.worker.Go(func() {
		ticks := time.Tick(pacerTick)
		for {
			select {
			case <-ticks:
				p.tick()
			case <-p.freed:
			case <-p.stop:
				return
			}
			p.grant()
		}
	})
}

// Unregister implements [pebble.CompactionScheduler].
func (p *Pacer) Unregister() {
	close(p.stop)
	p.worker.Wait()
}

// TrySchedule implements [pebble.CompactionScheduler].
func (p *Pacer) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	written := p.written.Load()
	inRush := (p.rushed || written >= rushBytes) && p.debt+written < maxDebt
	if p.running || p.resting > 0 || inRush && !p.Urgent.Load() {
		return false, nil
	}
	p.running = true
	return true, permit{p}
}

// UpdateGetAllowedWithoutPermission implements [pebble.CompactionScheduler].
func (*Pacer) UpdateGetAllowedWithoutPermission() {}

func (p *Pacer) rest() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resting = restTicks
}

func (p *Pacer) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resting = max(p.resting-1, 0)
	written := p.written.Swap(0)
	p.rushed = written >= rushBytes
	if p.rushed {
		p.debt += written
	}
}

// grant starts a compaction that was put off, if one may start now.
func (p *Pacer) grant() {
	ok, handle := p.TrySchedule()
	if !ok {
		return
	}
	waiting, _ := p.db.GetWaitingCompaction()
	if waiting && p.db.Schedule(handle) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = false
	if !waiting {
		p.debt = 0
	}
}

// permit is the right to run one compaction.
type permit struct{ *Pacer }

func (permit) Started()                                          {}
func (permit) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (permit) CumulativeStats(pebble.CompactionGrantHandleStats) {}

func (p permit) Done() {
	p.mu.Lock()
	p.running = false
	p.mu.Unlock()
	select {
	case p.freed <- struct{}{}:
	default:
	}
}
