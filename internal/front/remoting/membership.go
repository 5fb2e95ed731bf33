package remoting

import (
	"cmp"
	"context"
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

// pullAgain takes over the refusal of a pull whose subscription the broker does not know, and reports whether it did.
// If the subscription can be found, the pull is repeated with it.
func (s *session) pullAgain(h codec.Head, refusal codec.Frame) bool {
	f := s.waiting.takePull(h.Opaque)
	n := s.waiting.requests[h.Opaque]
	if f == nil || n.answered || !s.gateway.MayEdit(n.Caller, s.role.broker.Name) {
		return false
	}
	r := &request{note: s.waiting.remove(h.Opaque), frame: f, edited: true}
	refusal = slices.Clone(refusal)
	s.work(r, len(f)+len(refusal), func(ctx context.Context) codec.Frame {
		if r.decode() && s.p.addSubscription(ctx, r.cmd) {
			return s.outbound(r)
		}
		s.client.Post(func() { s.client.Write(refusal) })
		return nil
	})
	return true
}

// addSubscription reports whether it could.
func (p *Proxy) addSubscription(ctx context.Context, pull *codec.Command) bool {
	fields := &pull.Fields
	expression, ok := p.expressionFor(ctx, *fields)
	if !ok {
		return false
	}
	fields.Set("subscription", expression)
	flags, _ := strconv.Atoi(fields.Get("sysFlag")) // it was read once already
	fields.Set("sysFlag", strconv.Itoa(flags|wire.PullHasFilter))
	return true
}

// expressionFor returns the filter for a pull, if it knows one. A filter that is out of date would skip
// messages for good. So:
//
//   - A consumer of tags is given every tag. Brokers compare only hashes, so it compares the tags itself.
//   - A consumer with an SQL filter is given the one that a stopping replica has saved, if that has the pull's version.
//
// The Go client's pulls have no version, and say TAG even for an SQL filter. Only the saved one tells its kind.
func (p *Proxy) expressionFor(ctx context.Context, pull codec.Pairs) (string, bool) {
	const tags = "TAG"
	version, _ := strconv.ParseInt(pull.Get("subVersion"), 10, 64) // 0 if it has none
	if version > 0 && cmp.Or(pull.Get("expressionType"), tags) == tags {
		return "*", true
	}
	saved, found := p.savedSubscription(ctx, pull.Get(wire.FieldConsumerGroup), pull.Get(wire.FieldTopic))
	if version == 0 {
		return "*", found && cmp.Or(saved.Kind, tags) == tags
	}
	return saved.Expression, version > 0 && saved.Version == version
}

// divertMembers answers a request that also asks about consumers of the other protocols, if the group has any.
// Brokers cannot see them.
func (s *session) divertMembers(r *request) bool {
	if r.frame.RawField(wire.FieldEveryProtocol) == nil || r.cmd == nil && !r.decode() ||
		!s.gateway.HasReceivers(r.cmd.Fields.Get(wire.FieldConsumerGroup)) {
		return false
	}
	reply := r.head.Reply(codec.Success, "")
	reply.Body, _ = json.Marshal(wire.Members{IDs: []string{"a gRPC or HTTP client"}}) // strings always encode
	s.client.Send(reply)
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
