package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
)

const (
	sourceSide = "source"
	targetSide = "target"

	// callTimeout outlasts a pull that waits, and the 5 s that a broker may take to notice that it is over.
	callTimeout = pullWait + 20*time.Second
	busyRetries = 4
	// maxQueues bounds what a route can make the bridge allocate for one broker.
	maxQueues = 1 << 12
)

// side is the source or the target. It is safe for concurrent use.
type side struct {
	name   string
	group  string
	client *upstream.Client

	mu      sync.Mutex
	masters map[string]master
}

type master struct {
	addr     string
	doubted  bool // it has failed since the name server named it
	settings *compat.Settings
}

func newSide(name string, e upstream.Endpoint, group string) *side {
	return &side{name: name, group: endOf(e).wire(group), client: upstream.NewClient(e), masters: map[string]master{}}
}

// fault is a request's failure.
type fault struct {
	error
	side string
	// refused says that the server answered with code, and was not merely busy.
	refused bool
	code    codec.Code
	// doubtful says that a send may be stored in spite of the answer.
	doubtful bool
}

func (f fault) Unwrap() error { return f.error }

func (s *side) failed(err error) error {
	return fault{error: fmt.Errorf("the %s: %w", s.name, err), side: s.name}
}

// refusal words a reply that is not the one hoped for.
func (s *side) refusal(what string, reply *codec.Command) error {
	hint := ""
	switch {
	case compat.IsACLRefusal(reply):
		flag := "--from"
		if s.name == targetSide {
			flag = "--to"
		}
		hint = fmt.Sprintf("; check %s-access-key and its rights, which must cover --bridge-group %s", flag, s.group)
	case reply.Code == groupNotExist:
		hint = "; create the group there"
	}
	return fault{
		error: fmt.Errorf("the %s answered %s with code %d: %.300q%s", s.name, what, reply.Code, reply.Remark, hint),
		side:  s.name, refused: !compat.IsBusy(reply), code: reply.Code, doubtful: policy.MayHaveStored(reply),
	}
}

func refusalOf(err error) (codec.Code, bool) {
	f, _ := errors.AsType[fault](err)
	return f.code, f.refused
}

func mayHaveStored(err error) bool {
	f, _ := errors.AsType[fault](err)
	return f.doubtful
}

// route returns an empty route for a topic that does not exist, or whose brokers are all down.
func (s *side) route(ctx context.Context, topic string) (*codec.Route, error) {
	return s.brokers(ctx, codec.NewRequest(codec.GetRoute, pair("topic", topic), pair(compat.FieldNoCreate, "true")))
}

func (s *side) brokers(ctx context.Context, req *codec.Command) (*codec.Route, error) {
	reply, err := s.client.Ask(ctx, req)
	switch {
	case err != nil:
		return nil, s.failed(err)
	case reply.Code == codec.TopicNotExist:
		return &codec.Route{}, nil
	case reply.Code != codec.Success:
		return nil, s.refusal("a request that is for name servers", reply)
	}
	route, err := codec.ParseRoute(reply.Body)
	if err != nil {
		return nil, s.failed(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range route.Brokers {
		if old, addr := s.masters[b.Name], b.Addrs[codec.MasterID]; addr != "" && (old.addr != addr || old.doubted) {
			s.masters[b.Name] = master{addr: addr}
		}
	}
	return route, nil
}

// queuesOf returns the queues that consumers read, in the order in which clients list
// them. With a permission, it returns only those that producers write to as well.
func queuesOf(route *codec.Route, topic string, perm int32) []Queue {
	var all []Queue
	for _, q := range route.Queues {
		count := q.Read
		if perm != 0 {
			count = min(count, q.Write)
		}
		for id := int32(0); id < min(count, maxQueues) && q.Perm&perm == perm; id++ {
			all = append(all, Queue{topic, q.Broker, id})
		}
	}
	slices.SortFunc(all, compareQueues)
	return all
}

func compareQueues(a, b Queue) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.ID, b.ID))
}

func (s *side) queues(ctx context.Context, topic string, perm int32) ([]Queue, error) {
	route, err := s.route(ctx, topic)
	if err != nil {
		return nil, err
	}
	return queuesOf(route, topic, perm), nil
}

func (s *side) known(broker string) master {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.masters[broker]
}

func (s *side) update(broker string, change func(*master)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.masters[broker]
	change(&m)
	s.masters[broker] = m
}

// addr finds a queue's master. An old address serves only while no name server answers.
func (s *side) addr(ctx context.Context, q Queue) (string, error) {
	old := s.known(q.Broker)
	if old.addr != "" && !old.doubted {
		return old.addr, nil
	}
	route, err := s.route(ctx, q.Topic)
	if err != nil && old.addr != "" {
		return old.addr, nil
	} else if err != nil {
		return "", err
	}
	for _, b := range route.Brokers {
		if addr := b.Addrs[codec.MasterID]; b.Name == q.Broker && addr != "" {
			return addr, nil
		}
	}
	return "", s.failed(fmt.Errorf("the name server knows no master for %s; its broker is down, or the topic was deleted", q))
}

// call makes a request of a queue's master, and again if that says that it is busy.
func (s *side) call(ctx context.Context, q Queue, req *codec.Command) (*codec.Command, error) {
	addr, err := s.addr(ctx, q)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := s.client.Call(ctx, addr, req)
	for i := 0; i < busyRetries && err == nil && mayRepeat(req, reply) && sleep(ctx, pollPeriod<<i) == nil; i++ {
		reply, err = s.client.Call(ctx, addr, req)
	}
	if err != nil || compat.IsBusy(reply) {
		s.update(q.Broker, func(m *master) { m.doubted = true })
	}
	if err != nil {
		return nil, s.failed(fmt.Errorf("broker %s: %w", q.Broker, err))
	}
	return reply, nil
}

// mayRepeat leaves out a send that may be stored.
func mayRepeat(req, reply *codec.Command) bool {
	return compat.IsBusy(reply) && (!req.Code.IsSend() || !policy.MayHaveStored(reply))
}

// settings trust a broker with nothing if it will not tell its own.
func (s *side) settings(ctx context.Context, q Queue) (compat.Settings, error) {
	if known := s.known(q.Broker).settings; known != nil {
		return *known, nil
	}
	reply, err := s.call(ctx, q, codec.NewRequest(codec.GetBrokerConfig))
	if err != nil {
		return compat.Settings{}, err
	}
	if compat.IsBusy(reply) {
		return compat.Settings{}, s.refusal("a request for its settings", reply)
	}
	settings := compat.ParseSettings(reply)
	s.update(q.Broker, func(m *master) { m.settings = &settings })
	return settings, nil
}

func pair(name, value string) codec.Pair { return codec.Pair{Name: name, Value: value} }
