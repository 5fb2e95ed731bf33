package gateway

import (
	"net/netip"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/auth"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// Identity checks a request's signature, in the way of its protocol.
type Identity func(*auth.Accounts) (auth.Caller, error)

// Admission is what [Gateway.Admit] has found and done.
type Admission struct {
	Caller auth.Caller
	// Stranger says that the caller is unknown, and the request is one that anybody may make.
	Stranger bool
	// Renaming is zero if no name was changed.
	Renaming compat.Renaming
}

// IsGuarded reports whether there are accounts.
func (g *Gateway) IsGuarded() bool { return g.cfg.Accounts != nil }

// AdmitsAll reports whether [Gateway.Admit] would pass every request unchanged, and so need not be called.
func (g *Gateway) AdmitsAll() bool { return !g.IsGuarded() && g.cfg.Namespace == compat.Namespace{} }

// Identify returns the caller. Without accounts, that is anybody.
func (g *Gateway) Identify(who Identity) (auth.Caller, error) {
	if !g.IsGuarded() {
		return auth.Caller{}, nil
	}
	return who(g.cfg.Accounts())
}

// Admit identifies the caller, puts the broker's names in the request, and checks the caller's
// rights on those names. So one file of accounts serves tminus and the broker alike.
// broker is where the request goes, or "" if that is not decided. renamed is told of each changed name.
func (g *Gateway) Admit(
	req *codec.Command, kind wire.Kind, broker string, who Identity, renamed func(string, compat.Renaming),
) (Admission, error) {
	public := kind == wire.Route || kind == wire.Cluster
	caller, err := g.Identify(who)
	if err != nil && !public {
		return Admission{}, err
	}
	a := Admission{Caller: caller, Stranger: err != nil}
	a.Renaming = g.cfg.Namespace.ToBroker(req, renamed)
	if a.Renaming != (compat.Renaming{}) && !kind.IsForNameServers() && !g.MayEdit(caller, broker) {
		return a, policy.Illegal(policy.ReasonAccount, "broker %s enforces ACL, so tminus needs the sender's account "+
			"to sign what --namespace renames; put it in --acl", broker)
	}
	if public {
		return a, nil
	}
	return a, caller.Permit(req)
}

// NoteDenied counts a refused request. It also logs it, as some clients hide the remark, and
// one-way requests get none.
func (g *Gateway) NoteDenied(client netip.AddrPort, code codec.Code, why error) {
	total := g.Counters.Denied.Add(1)
	g.cfg.Logger.Warn("refused a request",
		"client", client.String(), "request", int(code), "reason", why, "so_far", total)
}

// MayEdit reports whether the broker would take a caller's request with a change in it.
func (g *Gateway) MayEdit(caller auth.Caller, broker string) bool {
	return caller.AccessKey != "" || !g.cfg.Upstream.KnownSettings(broker).ACL
}

// Sign signs a request for its caller, if the caller's own signature would not pass at the broker.
func (g *Gateway) Sign(req *codec.Command, caller auth.Caller, broker string, edited bool) {
	// A whitelisted client may not have signed at all, and the broker sees only tminus's address.
	if edited && !caller.Anonymous || caller.Whitelisted && g.cfg.Upstream.KnownSettings(broker).ACL {
		caller.Sign(req)
	}
}
