package remoting

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/wire"
)

// answerForNameServer serves the requests that need fail-over, memory, or ports opened.
func (s *session) answerForNameServer(r *request) {
	s.work(r, len(r.frame), func(ctx context.Context) codec.Frame {
		r.cmd.Flag &^= codec.FlagOneWay
		reply, err := s.askNameServer(ctx, r)
		if err != nil {
			s.answerError(r.head, err)
		} else if !r.head.IsOneWay() {
			reply.Opaque = r.head.Opaque
			s.client.Send(reply)
		}
		return nil
	})
}

func (s *session) askNameServer(ctx context.Context, r *request) (reply *codec.Command, err error) {
	var found *codec.Route
	switch r.kind {
	case wire.Broadcast:
		return s.p.cfg.Cluster.AskAll(ctx, r.cmd)
	case wire.SystemTopics:
		return s.askSystemTopics(ctx, r.cmd)
	case wire.Cluster:
		reply, found, err = s.p.cfg.Cluster.Brokers(ctx, r.cmd)
	default:
		reply, found, err = s.lookUp(ctx, r)
	}
	if found != nil {
		reply.Body, err = s.rewriteRoute(ctx, found)
	}
	return reply, err
}

// lookUp finds a topic's route. Anybody may ask, but only with the right to send to the
// topic can asking create it.
func (s *session) lookUp(ctx context.Context, r *request) (*codec.Command, *codec.Route, error) {
	c, topic := s.p.cfg.Cluster, r.cmd.Fields.Get("topic")
	mayCreate := !r.Stranger && r.Caller.MayPublish(topic) == nil
	if !mayCreate {
		r.cmd.Fields.Set(compat.FieldNoCreate, "true")
	}
	reply, found, err := c.Lookup(ctx, r.cmd)
	missing := func() bool { return err == nil && reply.Code == codec.TopicNotExist }
	if missing() && mayCreate && compat.NeedsTopicsCreated(r.head) && c.Create(ctx, topic, r.Caller.Credentials) {
		// A broker registers the topic before it answers, but need not wait for the name server.
		for wait := time.Duration(0); missing() && wait < time.Second/2; wait = 2*wait + 10*time.Millisecond {
			time.Sleep(wait)
			reply, found, err = c.Lookup(ctx, r.cmd)
		}
	}
	return reply, found, err
}

// rewriteRoute puts tminus's ports in a route, and leaves out the brokers that have none.
func (s *session) rewriteRoute(ctx context.Context, route *codec.Route) ([]byte, error) {
	var brokers []brokerID
	for _, b := range route.Brokers {
		for id := range b.Addrs {
			brokers = append(brokers, brokerID{Name: b.Name, ID: id})
		}
	}
	found, err := s.p.ports.ensure(ctx, brokers)
	if err != nil && len(found) > 0 { // with none, the client does better to keep the route that it has
		route, err = route.Without(func(name string, id int64) bool { return found[brokerID{Name: name, ID: id}] == 0 })
	}
	if err != nil {
		return nil, err
	}
	return route.Rewrite(route.QuotedIDs, func(name string, id int64) (string, error) {
		return s.p.dialAddr(s.client.LocalAddr(), found[brokerID{Name: name, ID: id}]), nil
	})
}

// askSystemTopics serves 304, whose reply names a broker that the client then asks too.
func (s *session) askSystemTopics(ctx context.Context, req *codec.Command) (*codec.Command, error) {
	reply, err := s.p.cfg.Cluster.Ask(ctx, req)
	if err != nil || reply.Code != codec.Success {
		return reply, err
	}
	var list struct {
		Topics []string `json:"topicList"`
		Broker string   `json:"brokerAddr,omitempty"`
	}
	if err := json.Unmarshal(reply.Body, &list); err != nil {
		return nil, fmt.Errorf("the name server's list of topics: %w", err)
	}
	name, id, known := s.p.cfg.Cluster.BrokerAt(list.Broker)
	list.Broker = ""
	if known {
		b := brokerID{Name: name, ID: id}
		if found, err := s.p.ports.ensure(ctx, []brokerID{b}); err == nil {
			list.Broker = s.p.dialAddr(s.client.LocalAddr(), found[b])
		}
	}
	reply.Body, err = json.Marshal(list)
	return reply, err
}
