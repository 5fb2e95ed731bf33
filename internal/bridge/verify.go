package bridge

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	verifyWidth = 4
	maxExamples = 5
	// maxMissing bounds the memory of what may yet turn up out of order.
	// Beyond it a message counts as missing for good.
	maxMissing = 1 << 16
)

// Finding is the comparison of one source queue with its copies. Each message from where copying
// began counts once in Intact, Missing, Altered, Expired, Echoes, TakenOver or Aged.
type Finding struct {
	Source Queue `json:"source"`
	Target Queue `json:"target,omitzero"`
	Intact int64 `json:"intact"`

	// These are loss. Expired and Refused are as the run recorded them.
	Missing int64 `json:"missing"`
	Altered int64 `json:"altered"`
	Expired int64 `json:"expired"`
	Refused int64 `json:"refused"`
	// Unconsumed are those of Aged whose copies expired before a group had consumed them on either side.
	Unconsumed int64 `json:"unconsumed"`

	Repeated int64 `json:"repeated"`
	// Reordered are intact, but lie behind the copy of a later message.
	Reordered int64 `json:"reordered"`
	// Echoes came from the target, so they have no copy.
	Echoes int64 `json:"echoes"`
	// TakenOver were given to the target while they were delayed, so they have no copy either.
	TakenOver int64 `json:"taken_over"`
	// Aged could not be compared, since one side no longer keeps them.
	Aged int64 `json:"aged"`
	// Unconfirmed are the latest copies in the target queue, if it has not said that it flushed or
	// replicated them. Where source queues share a target queue, the first of them has the count.
	Unconfirmed int64 `json:"unconfirmed"`

	// Pending are the delays that only the source has, and has yet to deliver to this queue.
	Pending int64 `json:"pending"`

	// Examples describes the first few that are lost.
	Examples []string `json:"examples,omitempty"`
}

// Lost reports whether a message is not on the target as it was at the source.
func (f *Finding) Lost() bool { return f.Missing+f.Altered+f.Expired+f.Refused+f.Unconsumed > 0 }

func (f *Finding) example(format string, args ...any) {
	if len(f.Examples) < maxExamples {
		f.Examples = append(f.Examples, fmt.Sprintf(format, args...))
	}
}

// VerifyOptions are the settings of [Verify] alone.
type VerifyOptions struct {
	DelayOptions
	// Progress, if set, is told the share of the comparison that is done.
	Progress func(done float64)
}

// Verdict is what [Verify] found.
type Verdict struct {
	Findings []Finding `json:"findings"`
	// Delays are those of the topics and groups that were verified.
	Delays Census `json:"delays"`
	// OtherDelays counts the rest that their brokers have.
	OtherDelays int64 `json:"other_delays"`
}

// Verify counts the source's delays, and compares all that the source has delivered with the copies,
// byte for byte. If a run is behind, it waits for that.
func Verify(ctx context.Context, cfg Config, opts VerifyOptions) (v Verdict, err error) {
	b, err := openStarted(cfg)
	if err != nil {
		return v, err
	}
	defer b.close()
	if b.ledger, err = loadLedger(cfg.Dir, b.state.ID); err != nil {
		return v, err
	}
	sources, err := b.sources(ctx)
	if err != nil {
		return v, err
	}
	// The delays come first, so that one that fires meanwhile is counted twice, and not missed.
	pending, err := b.countDelays(ctx, opts.DelayOptions, sources, &v)
	if err != nil {
		return v, err
	}
	v.Findings, err = b.compare(ctx, sources, opts.Progress)
	for i := range v.Findings {
		v.Findings[i].Pending = pending[v.Findings[i].Source]
	}
	return v, err
}

// countDelays puts the totals in v, and returns what is pending for each queue.
func (b *bridge) countDelays(
	ctx context.Context, opts DelayOptions, sources []Queue, v *Verdict,
) (pending map[Queue]int64, err error) {
	chosen := map[string]bool{}
	for _, st := range b.chosen() {
		chosen[st.from] = true
	}
	pending = map[Queue]int64{}
	v.Delays.Unlisted, err = b.listDelays(ctx, opts, onePerBroker(sources), func(d Delay) error {
		if !chosen[d.Topic] {
			v.OtherDelays++
			return nil
		}
		v.Delays.add(d)
		if !d.TakenOver {
			pending[d.Queue]++
		}
		return nil
	})
	return pending, err
}

func (b *bridge) compare(ctx context.Context, sources []Queue, progress func(done float64)) (_ []Finding, err error) {
	firsts, ends := map[Queue]int64{}, map[Queue]int64{}
	for _, q := range sources {
		var next int64
		if l := b.state.laneOf(q); l != nil {
			next = l.Next
		}
		if firsts[q], ends[q], err = b.from.bounds(ctx, q, next); err != nil {
			return nil, err
		} else if ends[q] < next {
			return nil, fmt.Errorf(
				"at the source, %s now ends at offset %d, and had been copied up to %d; "+
					"it has lost messages, or is another cluster's", q, ends[q], next)
		}
	}
	if _, err := b.awaitCopies(ctx, ends); err != nil { // what is still behind shows as missing
		return nil, err
	}

	findings := make([]Finding, len(sources))
	audits := map[*sink]map[*lane]*audit{}
	var total, done int64
	var counting sync.Mutex
	count := func(n int64) {
		counting.Lock()
		defer counting.Unlock()
		done += n
		if progress != nil {
			progress(min(float64(done)/float64(max(total, 1)), 1))
		}
	}
	for i, q := range sources {
		findings[i].Source = q
		l := b.state.laneOf(q)
		if l == nil {
			findings[i].Missing = ends[q] - firsts[q]
			if findings[i].Missing > 0 {
				findings[i].example("the queue is new, and no run has copied it")
			}
			continue
		}
		s := l.sink
		if audits[s] == nil {
			audits[s] = map[*lane]*audit{}
			findings[i].Unconfirmed = s.Unconfirmed
		}
		findings[i].Target = s.Target
		audits[s][l] = b.newAudit(l, &findings[i], firsts[q], ends[q], count)
		total += ends[q] - audits[s][l].source.next
	}
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(verifyWidth)
	for s, lanes := range audits {
		all.Go(func() error { return b.verifySink(ctx, s, lanes) })
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	count(total)
	return findings, nil
}

func (b *bridge) verifySink(ctx context.Context, s *sink, audits map[*lane]*audit) error {
	first, end, err := b.to.bounds(ctx, s.Target, s.written())
	if err != nil {
		return err
	}
	expiredBelow := func(offset int64) {
		for _, a := range audits {
			a.targetBeginsAt(offset)
		}
	}
	expiredBelow(first)
	var failure error
	next := max(s.Start, first)
	err = b.to.scan(ctx, s.Target, next, end, func(m *message) bool {
		if m.QueueOffset > next { // since the scan began
			expiredBelow(m.QueueOffset)
		}
		next = m.QueueOffset + 1
		if a := audits[s.laneOf(b.state.ID, m)]; a != nil {
			failure = a.compare(ctx, m)
		}
		return failure == nil
	})
	if err := cmp.Or(failure, err); err != nil {
		return err
	}
	if next < end {
		expiredBelow(end)
	}
	for _, a := range audits {
		if err := a.finish(ctx); err != nil {
			return err
		}
	}
	return nil
}
