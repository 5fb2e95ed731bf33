package auth

import (
	"net/netip"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
)

// Accounts is one reading of the file. It does not change.
type Accounts struct {
	byKey     map[string]*account
	whitelist addresses
	signers   []compat.Credentials // admins first
	admin     compat.Credentials   // the first one, if any
}

type account struct {
	compat.Credentials
	whitelist      addresses // they need no signature
	sources        addresses // if there are any, the account works from nowhere else
	admin          bool
	topics, groups grants
}

// grants is an account's rights over one kind of name.
type grants struct {
	named     map[string]rights // by whole name, or by a prefix and "*"
	prefixes  []string          // those in named, longest first
	otherwise rights
}

// on prefers a whole name to a prefix, and a longer prefix to a shorter one, as ACL 2.0 does.
func (g grants) on(name string) rights {
	if r, ok := g.named[name]; ok {
		return r
	}
	for _, prefix := range g.prefixes {
		if strings.HasPrefix(name, prefix) {
			return g.named[prefix+"*"]
		}
	}
	return g.otherwise
}

// Lookup returns an account's credentials, if it still exists.
func (a *Accounts) Lookup(accessKey string) (compat.Credentials, bool) {
	if found := a.byKey[accessKey]; found != nil {
		return found.Credentials, true
	}
	return compat.Credentials{}, false
}

// Signers returns every account's credentials, those of admins first.
func (a *Accounts) Signers() []compat.Credentials { return a.signers }

// Caller is whom a request is from. The zero value is anybody, where there is no ACL.
type Caller struct {
	// Credentials sign what tminus edits or sends for the caller. For an address on the
	// global whitelist, which has no account, they are the first admin's.
	compat.Credentials
	// Whitelisted means that the request's own signature was not looked at.
	Whitelisted bool
	// Anonymous means that the caller has no account of their own.
	Anonymous bool

	limits *account // nil if every check is skipped
}

// Proof is what a request offers to show whom it is from, in any protocol.
type Proof struct {
	AccessKey string
	Signed    bool
	// Verify reports whether the signature was made with an account's secret.
	Verify func(compat.Credentials) bool
}

// Identify is [Accounts.Check] for a remoting request.
func (a *Accounts) Identify(req *codec.Command, from netip.Addr) (Caller, error) {
	return a.Check(Proof{
		AccessKey: req.Fields.Get(compat.FieldAccessKey),
		Signed:    req.Fields.Get(compat.FieldSignature) != "",
		Verify:    func(c compat.Credentials) bool { return c.Verify(req) },
	}, from)
}

// Check returns the caller. As on Apache, a whitelisted address needs no signature, and may
// do anything. The error is a [*policy.Refusal].
func (a *Accounts) Check(proof Proof, from netip.Addr) (Caller, error) {
	key := proof.AccessKey
	switch found := a.byKey[key]; {
	case a.whitelist.has(from):
		return Caller{Credentials: a.admin, Whitelisted: true, Anonymous: true}, nil
	case key == "":
		return Caller{}, policy.Denied(
			"the request has no access key and signature; give the client an account from --acl")
	case found == nil:
		return Caller{}, policy.Denied("access key %.80q is unknown; use an account from --acl", key)
	case len(found.sources) > 0 && !found.sources.has(from):
		return Caller{}, policy.Denied("access key %q may not be used from %s; add the address to its sourceIps",
			key, from.Unmap())
	case found.whitelist.has(from):
		return Caller{Credentials: found.Credentials, Whitelisted: true}, nil
	case !proof.Signed:
		return Caller{}, policy.Denied(
			"the request of access key %q has no signature; give the client its secret key", key)
	case !proof.Verify(found.Credentials):
		return Caller{}, policy.Denied("the signature is wrong for access key %q; check the client's secret key", key)
	case found.admin && len(found.topics.named)+len(found.groups.named) == 0: // as on Apache, lists bind an admin too
		return Caller{Credentials: found.Credentials}, nil
	default:
		return Caller{Credentials: found.Credentials, limits: found}, nil
	}
}
