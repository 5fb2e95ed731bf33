package consume

import (
	"context"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/upstream"
	"github.com/tminus-mq/tminus/internal/wire"
)

// Page is what a consumer that keeps its own offsets has read.
type Page struct {
	Messages         []Message
	First, Next, End int64
}

// Pull reads a queue for such a consumer. It leases nothing.
func (s *Service) Pull(ctx context.Context, signer compat.Credentials, req wire.PullRequest) (Page, error) {
	defer s.Stats.Waiting.Add(-1)
	if err := s.countWaiting(); err != nil {
		return Page{}, err
	}
	if err := s.cfg.Cluster.MayConsume(ctx, req.Queue.Broker, req.Group, req.Queue.Topic, signer); err != nil {
		return Page{}, err
	}
	g := group{
		Service: s, name: leases.Subscription{Group: req.Group, Topic: req.Queue.Topic}, account: signer.AccessKey,
	}
	q := leases.Queue{Broker: req.Queue.Broker, ID: req.Queue.ID}
	req.Most = min(max(req.Most, 1), MaxBatch)
	wait := min(req.Wait, upstream.PollWait)
	req.Wait = 0
	p, err := g.pull(ctx, q, req)
	if err == nil && wait > 0 && p.Next == req.Offset {
		req.Wait = wait
		p, err = g.pullPatiently(ctx, q, req, p)
	}
	messages := g.messagesOf(q, &p, req.Filter)
	return Page{Messages: messages, First: p.First, Next: p.Next, End: p.End}, err
}

// pullPatiently returns nothing once the wait is over, which a broker notices seconds late, or the server stops.
func (g group) pullPatiently(
	ctx context.Context, q leases.Queue, req wire.PullRequest, nothing pulled,
) (pulled, error) {
	waiting, stop := context.WithTimeout(ctx, req.Wait)
	defer stop()
	defer context.AfterFunc(g.interrupted, stop)()
	p, err := g.pull(waiting, q, req)
	if err != nil && waiting.Err() != nil {
		return nothing, nil
	}
	return p, err
}

// Offset returns the offset in a queue that a start stands for.
func (s *Service) Offset(ctx context.Context, signer compat.Credentials, q wire.Queue, start Start) (int64, error) {
	return group{Service: s, account: signer.AccessKey}.offsetOf(ctx, q, start)
}
