package remoting

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// A broker ties a consumer's place in its group, and its subscription, to one connection. A consumer that moves to
// another replica, or outlives a restart, has a new connection. Its next heartbeat may be 30 s away.

// keepPull keeps a copy of a pull that relies on a heartbeat, on a connection that has not carried one.
func (s *session) keepPull(h codec.Head, f codec.Frame) {
	if h.Code != codec.PullMessage || !s.link.heartbeatAt.IsZero() || s.waiting.requests[h.Opaque].kind != wire.Pull {
		return
	}
	flags, err := strconv.Atoi(string(f.RawField("sysFlag")))
	if err != nil || flags&^wire.PullCommits != wire.PullWaits {
		return
	}
	s.waiting.takePull(h.Opaque)
	if s.waiting.pulls == nil {
		s.waiting.pulls = map[int32]codec.Frame{}
	}
	s.waiting.pulls[h.Opaque] = slices.Clone(f)
	s.client.Charge(len(f))
}

// takePull returns the copy of a pull, or nil, and forgets it.
func (w *waiting) takePull(id int32) codec.Frame {
	f := w.pulls[id]
	if f != nil {
		delete(w.pulls, id)
		w.client.Charge(-len(f))
	}
	return f
}

// pullAgain repeats a pull whose subscription the broker does not know, and reports whether it did.
// The repeat asks for every tag. That is safe, because brokers compare only hashes, and so every consumer
// compares the tags itself. No consumer checks an SQL filter, so such a pull must wait for the heartbeat.
func (s *session) pullAgain(id int32) bool {
	f := s.waiting.takePull(id)
	n := s.waiting.requests[id]
	if f == nil || n.answered || !s.gateway.MayEdit(n.Caller, s.role.broker.Name) {
		return false
	}
	pull, err := codec.Decode(f)
	if err != nil {
		return false // unreachable, as the head has been read
	}
	kind := pull.Fields.Get("expressionType")
	version, _ := strconv.ParseInt(pull.Fields.Get("subVersion"), 10, 64) // a push consumer always has one
	if kind != "" && kind != "TAG" || version <= 0 {
		return false
	}
	flags, _ := strconv.Atoi(pull.Fields.Get("sysFlag")) // it was read once already
	pull.Fields.Set("sysFlag", strconv.Itoa(flags|wire.PullHasFilter))
	pull.Fields.Set("subscription", "*")
	s.gateway.Sign(pull, n.Caller, s.role.broker.Name, true)
	s.link.forward(pull.Encode())
	return true
}

// listMembersOnce removes repeated ids from a group's members. A consumer that is connected through two replicas
// is listed twice. It would take one share of the queues, and nobody would take the other.
func listMembersOnce(reply codec.Frame) codec.Frame {
	var members wire.Members
	if json.Unmarshal(reply.Body(), &members) != nil {
		return reply
	}
	listed := len(members.IDs)
	slices.Sort(members.IDs)
	members.IDs = slices.Compact(members.IDs)
	if len(members.IDs) == listed {
		return reply
	}
	return edit(reply, func(c *codec.Command) {
		c.Body, _ = json.Marshal(members) // strings always encode
	})
}
