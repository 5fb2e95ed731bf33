package hold

import (
	"context"
	"fmt"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/timers"
)

// acceptBatch takes a batch of which some messages are to be held. It first checks them all. Then the
// broker gets the plain ones, since it may refuse them, and only then are the others stored.
func (s *Service) acceptBatch(ctx context.Context, r *Request, settings compat.Settings) (Receipt, error) {
	sends, _ := policy.Split(&r.Send) // Inspect has read it
	steps := make([]*timers.Step, len(r.ask.Parts))
	ids := make([]string, len(sends))
	var receipt Receipt
	for i, part := range r.ask.Parts {
		one := *r
		one.Ticket = &Ticket{ask: part.Ask, arrived: r.arrived, offset: r.offset, sequence: r.partSequences[i]}
		one.Send = sends[part.Index]
		one.Send.Queue = r.Send.Queue
		one.BrokerDown = true // so it is not left to the broker, which would ignore its delay
		plan, send, err := s.plan(&one, settings)
		if err == nil {
			steps[i], receipt, err = s.admit(ctx, &one, send, plan, settings)
		}
		if err != nil {
			return Receipt{}, policy.InBatch(part.Index, err)
		}
		ids[part.Index] = receipt.ID
		r.Send.Queue = receipt.Queue // the producer may have left it to the broker
	}
	if err := s.foreseeSteps(ctx, r, steps); err != nil {
		return Receipt{}, err
	}

	receipt.RecallHandle = ""
	receipt.TransactionID = ""
	if err := s.sendPlain(ctx, r, sends, ids, &receipt); err != nil {
		return Receipt{}, err
	}
	receipt.ID = strings.Join(ids, ",")
	if err := s.storeAll(ctx, steps); err != nil {
		return Receipt{}, policy.Unavailable(policy.ReasonStore, "only a part of the batch may be stored: %v", err)
	}
	return receipt, nil
}

// foreseeSteps returns the refusal that a step on a name would get now.
func (s *Service) foreseeSteps(ctx context.Context, r *Request, steps []*timers.Step) error {
	return InParallel(ctx, len(steps), func(ctx context.Context, i int) error {
		step := steps[i]
		if step.Message.Timer == "" {
			return nil
		}
		answer, err := s.Schedule.tableOf(step.Message.ID).Foresee(ctx, step)
		if err == nil && answer.Result == timers.MayArrive && answer.Removed {
			err = policy.Illegal(policy.ReasonTooLate, "too late: timer %q may have been delivered; since nothing "+
				"of the batch is stored, it is not cancelled either; send this cancel by itself", step.Message.Timer)
		} else if err == nil {
			err = s.refusalOf(ctx, step, answer)
		}
		if err != nil {
			return policy.InBatch(r.ask.Parts[i].Index, err)
		}
		return nil
	})
}

// sendPlain sends the messages that have no id yet, and fills in what the broker answers.
func (s *Service) sendPlain(ctx context.Context, r *Request, sends []codec.Send, ids []string, receipt *Receipt) error {
	var plain []codec.Send
	for i := range sends {
		if ids[i] == "" {
			plain = append(plain, sends[i])
		}
	}
	if len(plain) == 0 {
		return nil
	}
	batch := policy.Join(r.Send, plain)
	req := batch.Command()
	r.Caller.Sign(req)
	reply, err := s.cfg.Cluster.Call(ctx, r.Broker, req)
	stored, err := ReadReceipt(r.Broker, reply, err)
	if err != nil {
		return err
	}
	receipt.Code = stored.Code
	receipt.QueueOffset = stored.QueueOffset
	given := strings.Split(withHost(stored.ID, r.Host), ",")
	for i := range ids {
		if ids[i] == "" {
			ids[i] = given[0]
			given = given[min(1, len(given)-1):] // some topics keep a batch under one id
		}
	}
	return nil
}

// storeAll lets the messages without names share writes. Steps on one name are taken in their order.
func (s *Service) storeAll(ctx context.Context, steps []*timers.Step) error {
	results := make(chan error, len(steps))
	submitted := 0
	var byName [][]*timers.Step
	places := map[string]int{}
	for _, step := range steps {
		name := step.Message.Timer
		if name == "" {
			submitted++
			s.submit(step.Message, func(err error) { results <- err })
			continue
		}
		if _, seen := places[name]; !seen {
			places[name] = len(byName)
			byName = append(byName, nil)
		}
		byName[places[name]] = append(byName[places[name]], step)
	}
	failure := InParallel(ctx, len(byName), func(ctx context.Context, i int) error {
		for _, step := range byName[i] {
			if _, err := s.takeStep(ctx, step); err != nil {
				return fmt.Errorf("timer %q: %w", step.Message.Timer, err)
			}
		}
		return nil
	})
	for range submitted {
		if err := <-results; failure == nil {
			failure = err
		}
	}
	return failure
}
