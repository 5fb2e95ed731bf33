package proxy

import (
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// Far more topics and groups than one client has, and the longest name that a broker takes.
const (
	maxRenamed    = 4096
	maxNameLength = 255
)

// admit checks a request's signature, gives it the broker's names, and checks its
// permissions on those: so one file of accounts serves tminus and the broker alike.
func (s *session) admit(r *request) error {
	if r.cmd == nil {
		return nil
	}
	if err := s.identify(r); err != nil && r.kind != wire.Route && r.kind != wire.Cluster {
		return err
	} else if err != nil {
		r.stranger = true
	}

	r.renaming = s.p.cfg.Namespace.ToBroker(r.cmd, func(name string, by compat.Renaming) {
		if r.kind == wire.Heartbeat && len(s.renamed) < maxRenamed && len(name) <= maxNameLength {
			if s.renamed == nil {
				s.renamed = map[string]compat.Renaming{}
			}
			s.renamed[strings.Clone(name)] = by
		}
	})
	if r.edited = r.renaming != (compat.Renaming{}); r.edited && !r.kind.IsForNameServers() && !s.mayEdit(r) {
		return policy.Illegal(policy.ReasonAccount,
			"broker %s enforces ACL, so tminus needs the sender's account to sign what --namespace renames; put it in --acl", s.role.broker.Name)
	}
	if r.kind == wire.Route || r.kind == wire.Cluster {
		return nil
	}
	return r.caller.Permit(r.cmd)
}

func (s *session) identify(r *request) (err error) {
	if s.p.cfg.Accounts == nil {
		return nil
	}
	// The broker's JSON parser is lenient in ways of its own, such as taking "Code" for
	// "code". Writing the header afresh makes it read just what was checked.
	r.recoded = true
	r.caller, err = s.p.cfg.Accounts().Identify(r.cmd, s.client.RemoteAddr().Addr())
	return err
}

func (s *session) brokerHasACL() bool { return s.p.cfg.Cluster.KnownSettings(s.role.broker.Name).ACL }

// mayEdit reports whether the broker would take the request with a change in it.
func (s *session) mayEdit(r *request) bool { return r.caller.AccessKey != "" || !s.brokerHasACL() }

// deny also logs, as some clients hide the remark and one-way requests get none.
func (s *session) deny(h codec.Head, err error) {
	total := s.p.denied.Add(1)
	s.p.cfg.Logger.Warn("refused a request",
		"client", s.client.RemoteAddr().String(), "request", int(h.Code), "reason", err, "so_far", total)
	s.answerError(h, err)
}
