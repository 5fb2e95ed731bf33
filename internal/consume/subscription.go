package consume

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
)

const (
	// pollPeriod is how often the store is read for what other replicas have changed, while somebody waits.
	// It is also the pause after a failure.
	pollPeriod = time.Second
	// wantedFor is how long after the last receive the brokers are still read, and what was read is kept.
	wantedFor = 3 * time.Second
	// lingerFor is how long a subscription runs after its last receive.
	lingerFor = time.Minute
)

// subscription serves the receives of one group and topic on this replica.
//
// One goroutine, the loop, owns what is known of the queues. It waits for the store, and never for a
// broker: such work runs in a job, which posts its result back. What the loop knows may be out of date,
// since every step in the store has its condition.
type subscription struct {
	group
	sum int64 // for handles

	users    int           // under the service's mutex
	lastUsed time.Duration // uptime; under the service's mutex

	wake      chan struct{}
	stale     atomic.Bool // the store is to be read again
	needsAcks atomic.Bool // an acknowledgement may let more be handed out

	mu      sync.Mutex
	waiters list.List // of *waiter, in order of arrival
	latest  wish
	joined  bool     // a waiter has come since the loop last looked
	looking bool     // there may be messages that have not been read yet
	trouble error    // why a waiter that gets nothing has got nothing, or nil
	results []func() // of jobs

	// The loop's own.
	ctx      context.Context //nolint:containedctx // ends its jobs
	wish     wish
	view     View
	waiting  bool // there are waiters
	queues   []*queue
	byName   map[leases.Queue]*queue
	brokers  map[string]*broker
	pullTurn int // the queue that is read first
	turn     int // the queue that is offered first
	// unsure are leases that nobody got, and whose write has failed. It may have been made all the same.
	unsure   []leases.Lease
	storeErr error // of the last call
	// Uptimes.
	up, readAt, wantedAt time.Duration
	// jobsAt is the time by which deadlines were last judged.
	jobsAt int64
}

// wish is what the latest receive has brought.
type wish struct {
	layout  *upstream.Layout
	start   Start
	account string
}

// broker is what a subscription knows of one.
type broker struct {
	reading   int // pulls that do not wait
	surveying bool
	surveyAt  time.Duration // uptime
	surveyed  bool          // at least one survey has ended
	err       error         // of the last survey
}

// isClear reports whether the broker's messages may be handed out.
func (b *broker) isClear() bool { return b.surveyed && b.err == nil }

func newSubscription(s *Service, name leases.Subscription) *subscription {
	name = leases.Subscription{Group: strings.Clone(name.Group), Topic: strings.Clone(name.Topic)}
	sub := &subscription{
		group: group{Service: s, name: name}, sum: sumOf(name), wake: make(chan struct{}, 1),
		byName: map[leases.Queue]*queue{}, brokers: map[string]*broker{},
	}
	sub.stale.Store(true)
	return sub
}

func (s *subscription) unuse() {
	s.Service.mu.Lock()
	defer s.Service.mu.Unlock()
	s.users--
	s.lastUsed = s.cfg.Clock.Uptime()
}

func (s *subscription) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *subscription) refresh() {
	s.stale.Store(true)
	s.signal()
}

// startJob runs work off the loop. The function that it returns then runs on the loop.
func (s *subscription) startJob(ctx context.Context, work func(context.Context, group) func()) {
	g := group{Service: s.Service, name: s.name, account: s.wish.account}
	s.workers.Go(func() {
		result := work(ctx, g)
		s.mu.Lock()
		s.results = append(s.results, result)
		s.mu.Unlock()
		s.signal()
	})
}

func (s *subscription) run() {
	ctx, stop := context.WithCancel(s.life)
	defer stop()
	defer s.dropReadAhead()
	s.ctx = ctx
	for ctx.Err() == nil {
		s.up = s.cfg.Clock.Uptime()
		s.takeNews()
		if !s.waiting && s.retire() {
			return
		}
		s.readStore()
		if s.storeErr == nil {
			s.handOut()
		}
		s.startJobs()
		s.report()
		select {
		case <-s.wake:
		case <-s.cfg.Clock.After(s.pause()):
		case <-ctx.Done():
		}
	}
}

func (s *subscription) retire() bool {
	s.Service.mu.Lock()
	defer s.Service.mu.Unlock()
	if s.users > 0 || s.up-s.lastUsed < lingerFor {
		return false
	}
	delete(s.active, s.name)
	return true
}

// takeNews applies what waiters and jobs have brought since the last round.
func (s *subscription) takeNews() {
	s.mu.Lock()
	results, latest, view := s.results, s.latest, s.view
	s.results = nil
	s.waiting = s.waiters.Len() > 0
	if s.waiting {
		view = waiterAt(s.waiters.Front()).View
	}
	if s.waiting || s.joined {
		s.wantedAt = s.up
	}
	s.joined = false
	s.mu.Unlock()

	for _, result := range results {
		result()
	}
	if latest.layout != s.wish.layout {
		s.follow(latest.layout)
	}
	s.wish = latest
	if view != s.view {
		s.changeView(view)
	}
}

func waiterAt(e *list.Element) *waiter {
	w, _ := e.Value.(*waiter)
	return w
}

func (s *subscription) isWanted() bool { return s.up-s.wantedAt < wantedFor }

// changeView goes by the waiter that has waited longest. Consumers that disagree take turns.
func (s *subscription) changeView(view View) {
	s.view = view
	s.dropReadAhead()
	for _, q := range s.queues {
		q.abandonPull()
		q.err = nil
		q.pullAt = 0
	}
	s.stale.Store(true)
}

func (s *subscription) dropReadAhead() {
	for _, q := range s.queues {
		q.dropFresh()
		q.setAgain(nil)
	}
}

// follow takes a route's queues for those that are to be read.
func (s *subscription) follow(layout *upstream.Layout) {
	listed := map[leases.Queue]bool{}
	for _, at := range client.Queues(layout.Route, s.name.Topic, 0) {
		name := leases.Queue{Broker: at.Broker, ID: at.ID}
		listed[name] = true
		if q := s.queue(name); !q.listed {
			q.broker.surveyAt = 0
		}
	}
	for _, q := range s.queues {
		_, inRoute := layout.QueuesOn(q.Queue.Broker)
		q.listed = listed[q.Queue] || q.Queue.Source == leases.Retries && inRoute
	}
}

// queue returns the queue of that name, and adds it if it is new.
func (s *subscription) queue(name leases.Queue) *queue {
	if q := s.byName[name]; q != nil {
		return q
	}
	if s.brokers[name.Broker] == nil {
		s.brokers[name.Broker] = &broker{surveyed: name.Source == leases.Halves}
	}
	q := &queue{
		Position: leases.Position{Queue: name}, broker: s.brokers[name.Broker], budget: &s.readAhead,
		listed: name.Source == leases.Retries,
	}
	s.byName[name] = q
	s.queues = append(s.queues, q)
	return q
}

// readStore reads the positions, if that is due.
func (s *subscription) readStore() {
	period := surveyPeriod
	if s.waiting {
		period = pollPeriod
	}
	if s.up-s.readAt < period && (s.storeErr != nil || !s.stale.Load()) {
		return
	}
	s.stale.Store(false)
	s.readAt = s.up
	positions, err := s.cfg.Store.Positions(s.ctx, s.name)
	s.storeErr = err
	if err != nil {
		return
	}
	stored := make(map[leases.Queue]leases.Position, len(positions))
	for _, p := range positions {
		s.queue(p.Queue)
		stored[p.Queue] = p
	}
	for _, q := range s.queues {
		q.adopt(stored[q.Queue])
	}
}

// report tells the waiters of what keeps them from being served.
func (s *subscription) report() {
	trouble := s.findTrouble()
	full := s.isFull()
	s.needsAcks.Store(s.view.Ordered || full)
	if trouble == nil && full {
		trouble = tooMany("group %s has left %d messages of topic %s unacknowledged, which is the limit; "+
			"acknowledge them", s.name.Group, s.cfg.Limits.Leases, s.name.Topic)
	}
	looking := s.stale.Load() && s.storeErr == nil || slices.ContainsFunc(s.queues, (*queue).isLooking)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.looking = looking || s.joined || len(s.results) > 0
	s.trouble = trouble
	if !isRefusal(trouble) {
		return
	}
	for e := s.waiters.Front(); e != nil; {
		w := waiterAt(e)
		e = e.Next()
		if w.View == s.view {
			s.reply(w, answer{err: trouble})
		}
	}
	if s.waiters.Len() > 0 {
		s.signal()
	}
}

// findTrouble returns why nothing at all can be read, or nil. One broker's trouble is not that.
func (s *subscription) findTrouble() error {
	if s.storeErr != nil {
		return s.storeErr
	}
	if s.isShared() {
		return policy.Refuse(codec.NoPermission, policy.ReasonAccount, "group %s has remoting consumers, and both "+
			"kinds would get every message; stop those, or use another group", s.name.Group)
	}
	var trouble error
	for _, q := range s.queues {
		if !q.listed || q.Queue.Source != leases.Topic {
			continue
		}
		err := cmp.Or(q.broker.err, q.err)
		if err == nil || isRefusal(q.err) && s.up >= q.pullAt { // an old refusal may no longer hold
			return nil
		}
		if trouble == nil || !isRefusal(err) {
			trouble = err
		}
	}
	return trouble
}

// isShared reports whether the group has remoting consumers at any broker.
func (s *subscription) isShared() bool {
	for _, b := range s.brokers {
		if errors.Is(b.err, errShared) {
			return true
		}
	}
	return false
}

func (s *subscription) room() int {
	room := s.cfg.Limits.Leases
	for _, q := range s.queues {
		room -= q.Leases
	}
	return room
}

func (s *subscription) isFull() bool { return s.name.Group != "" && s.room() <= 0 }

// pause returns how long the loop may sleep.
func (s *subscription) pause() time.Duration {
	if s.stale.Load() && s.storeErr == nil {
		return 0
	}
	pause := pollPeriod
	now := s.now()
	for _, q := range s.queues {
		for _, at := range []int64{q.fetchTime(), q.endTime()} {
			if at > now {
				pause = min(pause, time.Duration(at-now)*time.Millisecond)
			} else if at > s.jobsAt { // it has come during this round
				pause = 0
			}
		}
	}
	return pause
}
