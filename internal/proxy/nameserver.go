package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tminus-mq/tminus/codec"
)

// answerForNameServer serves the requests that need fail-over, memory, or ports opened.
func (s *session) answerForNameServer(f codec.Frame, k kind) {
	req, err := codec.Decode(slices.Clone(f))
	if err != nil {
		return // unreachable, as the head has been read
	}
	s.work(len(f), func(ctx context.Context) codec.Frame {
		reply, err := s.askNameServer(ctx, req, k)
		if err != nil {
			s.answerError(req.Head, err)
		} else if !req.IsOneWay() {
			reply.Opaque = req.Opaque
			s.client.Send(reply)
		}
		return nil
	})
}

func (s *session) askNameServer(ctx context.Context, req *codec.Command, k kind) (*codec.Command, error) {
	ask, upstream := s.p.cfg.Cluster.Lookup, *req
	upstream.Flag &^= codec.FlagOneWay
	switch k {
	case broadcast:
		return s.p.cfg.Cluster.AskAll(ctx, &upstream)
	case systemTopics:
		return s.askSystemTopics(ctx, &upstream)
	case cluster:
		ask = s.p.cfg.Cluster.Brokers
	default:
	}
	reply, route, err := ask(ctx, &upstream)
	if route != nil {
		reply.Body, err = route.Rewrite(route.QuotedIDs, func(name string, id int64) (string, error) {
			return s.addrOf(ctx, brokerID{Name: name, ID: id})
		})
	}
	return reply, err
}

// addrOf returns where this client is to find a broker.
func (s *session) addrOf(ctx context.Context, b brokerID) (string, error) {
	port, err := s.p.ports.ensure(ctx, b)
	if err != nil {
		s.p.portLog.Do(func() { s.p.cfg.Logger.Error("cannot give a client its route", "error", err) })
		return "", err
	}
	return s.p.dialAddr(s.client.LocalAddr(), port), nil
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
	if list.Broker = ""; known {
		if list.Broker, err = s.addrOf(ctx, brokerID{Name: name, ID: id}); err != nil {
			return nil, err
		}
	}
	reply.Body, err = json.Marshal(list)
	return reply, err
}
