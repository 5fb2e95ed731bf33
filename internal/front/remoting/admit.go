package remoting

import (
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/auth"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/wire"
)

// maxRenamed is far more topics and groups than one client has.
const maxRenamed = 4096

func (s *session) admit(r *request) (err error) {
	if r.cmd == nil {
		return nil
	}
	remember := func(name string, by compat.Renaming) {
		if r.kind == wire.Heartbeat && len(s.renamed) < maxRenamed && len(name) <= wire.MaxNameLength {
			if s.renamed == nil {
				s.renamed = map[string]compat.Renaming{}
			}
			s.renamed[strings.Clone(name)] = by
		}
	}
	r.Admission, err = s.gateway.Admit(r.cmd, r.kind, s.role.broker.Name, s.signatureOf(r.cmd), remember)
	r.edited = r.Renaming != compat.Renaming{}
	// The broker's JSON parser is lenient in ways of its own, such as taking "Code" for
	// "code". Writing the header afresh makes it read just what was checked.
	r.recoded = s.gateway.IsGuarded()
	return err
}

func (s *session) signatureOf(cmd *codec.Command) gateway.Identity {
	return func(accounts *auth.Accounts) (auth.Caller, error) {
		return accounts.Identify(cmd, s.client.RemoteAddr().Addr())
	}
}

func (s *session) deny(h codec.Head, err error) {
	s.gateway.NoteDenied(s.client.RemoteAddr(), h.Code, err)
	s.answerError(h, err)
}
