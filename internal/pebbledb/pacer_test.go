package pebbledb

import (
	"testing"

	"github.com/cockroachdb/pebble/v2"
)

// backlog is a database with compactions to run.
type backlog struct {
	waiting int
	running pebble.CompactionGrantHandle
}

func (*backlog) GetAllowedWithoutPermission() int { return 1 }

func (b *backlog) GetWaitingCompaction() (bool, pebble.WaitingCompaction) {
	return b.waiting > 0, pebble.WaitingCompaction{}
}

func (b *backlog) Schedule(h pebble.CompactionGrantHandle) bool {
	b.waiting, b.running = b.waiting-1, h
	return true
}

func TestCompactionsWaitForAShortRushOnly(t *testing.T) {
	db := &backlog{}
	p := &Pacer{db: db}
	for _, step := range []struct {
		what           string
		finish, urgent bool
		added, written int
		waiting        int
	}{
		{what: "a trickle holds nothing up", added: 2, written: rushBytes - 1, waiting: 1},
		{what: "one runs at a time", waiting: 1},
		{what: "a rush holds the next up", finish: true, written: maxDebt / 2, waiting: 1},
		{what: "until it is over", waiting: 0},
		{what: "another rush adds to the debt", finish: true, added: 2, written: maxDebt / 4, waiting: 2},
		{what: "which has a limit", written: maxDebt / 4, waiting: 1},
		{what: "and stands while compactions wait", finish: true, written: rushBytes, waiting: 0},
		{what: "catching up clears it", finish: true, written: rushBytes, waiting: 0},
		{what: "so the next rush is favoured", added: 1, written: rushBytes, waiting: 1},
		{what: "unless the disk is full", urgent: true, written: rushBytes, waiting: 0},
	} {
		if step.finish {
			db.running.Done()
		}
		db.waiting += step.added
		p.Urgent.Store(step.urgent)
		p.Wrote(step.written)
		p.tick()
		if p.grant(); db.waiting != step.waiting {
			t.Fatalf("%s: %d compactions wait, want %d", step.what, db.waiting, step.waiting)
		}
	}
}
