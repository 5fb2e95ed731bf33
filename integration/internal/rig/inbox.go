//go:build integration

package rig

import (
	"fmt"
	"slices"
	"sync"
	"testing"
)

// An Inbox collects the messages that a library passes to its application.
type Inbox struct {
	name string

	mu         sync.Mutex
	deliveries []Delivery
	complaints []string
	forward    func(Delivery) // if set, it takes the deliveries
}

func (in *Inbox) add(d Delivery) {
	if in.forward != nil {
		in.forward(d)
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.deliveries = append(in.deliveries, d)
}

func (in *Inbox) complain(text string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.complaints = append(in.complaints, text)
}

// Complaints returns the "error" events so far. Only [AliONS] raises any.
func (in *Inbox) Complaints() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.complaints)
}

// All returns the deliveries so far, in order of arrival.
func (in *Inbox) All() []Delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.deliveries)
}

// Of returns the deliveries so far of the message with that key.
func (in *Inbox) Of(key string) []Delivery {
	return slices.DeleteFunc(in.All(), func(d Delivery) bool { return d.Key != key })
}

// Await returns the first delivery of the message with that key, waiting for it if need be.
func (in *Inbox) Await(t testing.TB, key string) Delivery {
	t.Helper()
	return in.AwaitTimes(t, key, 1)[0]
}

// AwaitTimes waits for at least n deliveries of the message with that key.
func (in *Inbox) AwaitTimes(t testing.TB, key string, n int) (found []Delivery) {
	t.Helper()
	Eventually(t, func() error {
		found = in.Of(key)
		if len(found) < n {
			return fmt.Errorf("%s has had %q %d times, want %d", in.name, key, len(found), n)
		}
		return nil
	})
	return found
}
