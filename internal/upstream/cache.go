package upstream

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"
)

const (
	// freshFor is how long an answer from the cluster is used without asking again.
	freshFor = 30 * time.Second
	// recheckAfter is the same for an answer that would refuse a send.
	recheckAfter = 250 * time.Millisecond
	// staleWait is how long a caller that has an old answer waits for a new one.
	staleWait = 500 * time.Millisecond
	// retryAfter spaces out questions that get no answer.
	retryAfter = 500 * time.Millisecond
	// loadTimeout leaves a producer, which waits 3 s, time to hear the outcome.
	loadTimeout = 2500 * time.Millisecond

	maxCached = 100_000
)

// cache keeps answers from the cluster. Callers with the same question share one
// request, and an old answer lasts for as long as no new one can be had.
type cache[K comparable, V any] struct {
	spawn func(func(context.Context)) bool

	mu    sync.Mutex
	cells map[K]*cell[V]
}

type cell[V any] struct {
	value   V
	known   bool
	checked time.Time     // when the last load ended
	err     error         // and its failure
	loading chan struct{} // closed when the load in progress ends
}

func (c *cache[K, V]) cell(key K) *cell[V] {
	found := c.cells[key]
	if found == nil {
		if c.cells == nil {
			c.cells = map[K]*cell[V]{}
		}
		evictOne(c.cells)
		found = &cell[V]{}
		c.cells[key] = found
	}
	return found
}

// evictOne makes room in a full map. Any entry will do: all can be had again.
func evictOne[K comparable, V any](m map[K]V) {
	for key := range m {
		if len(m) < maxCached {
			return
		}
		delete(m, key)
	}
}

// seed supplies an answer from an earlier run, which counts as old.
func (c *cache[K, V]) seed(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.cell(key)
	found.value = value
	found.known = true
}

// peek returns the latest answer, or the zero value. It also reports whether get would use that as it is.
func (c *cache[K, V]) peek(key K) (value V, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.cells[key]
	if found == nil {
		return value, false
	}
	return found.value, found.known && found.err == nil && time.Since(found.checked) < freshFor
}

// get returns the answer, and first renews it if it is older than maxAge. It fails
// only if there has never been one.
func (c *cache[K, V]) get(
	ctx context.Context, key K, maxAge time.Duration, load func(context.Context) (V, error),
) (V, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.cell(key)
	if found.err != nil {
		maxAge = min(maxAge, retryAfter)
	}
	if time.Since(found.checked) >= maxAge {
		loaded := c.renew(found, load)
		var impatient <-chan time.Time
		if found.known && found.err != nil {
			return found.value, nil // an outage: nobody waits for each new attempt
		} else if found.known {
			impatient = time.After(staleWait)
		}
		c.mu.Unlock()
		select {
		case <-loaded:
		case <-impatient:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	switch {
	case found.known:
		return found.value, nil
	case found.err != nil:
		return found.value, found.err
	}
	return found.value, context.Canceled
}

// recent is for a caller that can do without an answer, and has no use for an old one. It
// waits for a new one for as long as patience, and not at all if the last load failed.
func (c *cache[K, V]) recent(
	ctx context.Context, key K, maxAge, patience time.Duration, load func(context.Context) (V, error),
) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.cell(key)
	age := time.Since(found.checked)
	if found.err != nil {
		if age >= retryAfter {
			c.renew(found, load)
		}
		return found.value, false
	}
	if age < maxAge {
		return found.value, true
	}

	loaded := c.renew(found, load)
	asked := time.Now()
	c.mu.Unlock()
	select {
	case <-loaded:
	case <-time.After(patience):
	case <-ctx.Done():
	}
	c.mu.Lock()
	return found.value, found.err == nil && !found.checked.Before(asked)
}

// renew starts a load unless one is running. It needs c.mu.
func (c *cache[K, V]) renew(target *cell[V], load func(context.Context) (V, error)) <-chan struct{} {
	if target.loading != nil {
		return target.loading
	}
	done := make(chan struct{})
	target.loading = done
	if !c.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, loadTimeout)
		defer cancel()
		value, err := survive(ctx, load)
		c.mu.Lock()
		defer c.mu.Unlock()
		target.checked = time.Now()
		target.err = err
		target.loading = nil
		if err == nil {
			target.value = value
			target.known = true
		}
		close(done)
	}) {
		close(done)
	}
	return done
}

// survive turns a panic into an error. A load reads a peer's answer for one client's request, and
// must not stop the releases of all.
func survive[V any](ctx context.Context, load func(context.Context) (V, error)) (value V, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a bug in tminus, please report it: %v", cause)
			slog.Error("a question to the upstream panicked", "error", err, "stack", string(debug.Stack()))
		}
	}()
	return load(ctx)
}
