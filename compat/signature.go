package compat

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"io"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/codec"
)

// The header fields of a signed request.
const (
	FieldAccessKey = "AccessKey"
	FieldSignature = "Signature"
)

const (
	fieldToken     = "SecurityToken"
	fieldUniqueKey = "_UNIQUE_KEY_QUERY"
)

// Credentials sign requests. The zero value signs nothing.
type Credentials struct {
	AccessKey string
	Secret    Secret
}

// Secret is text that does not show when it is printed, logged or encoded.
type Secret struct{ text *string }

// NewSecret wraps text.
func NewSecret(text string) Secret { return Secret{&text} }

// Reveal returns the text, for a library that signs its own requests.
func (s Secret) Reveal() string {
	if s.text == nil {
		return ""
	}
	return *s.text
}

// Sign makes c the request's signer. Call it after the last edit.
func (c Credentials) Sign(req *codec.Command) {
	if c.AccessKey == "" {
		return
	}
	// ACL 1.0 leaves this field out of what it checks, and 2.0 does so for old clients only.
	// Claiming to be one makes a single signature good for both.
	if _, ok := req.Fields.Lookup(fieldUniqueKey); ok {
		req.Version = min(req.Version, Version494-2)
	}
	req.Fields.Set(FieldAccessKey, c.AccessKey)
	req.Fields.Set(FieldSignature, c.signature(req, dialect{omit: fieldUniqueKey}))
}

// dialect is a client's departure from the rule, which is HMAC-SHA1 over the values of
// the fields in the order of their names, and then the body.
type dialect struct {
	omit        string // a field that it sends and does not sign
	beforeTopic string // what it signs and does not send
}

// Verify reports whether the request is signed with c's secret, as any known client does it.
func (c Credentials) Verify(req *codec.Command) bool {
	dialects := []dialect{{}}
	// Java up to 4.9.3 and ONS leave out the first, and Go the second.
	for _, name := range []string{fieldUniqueKey, fieldToken} {
		if req.Fields.Get(name) != "" {
			dialects = append(dialects, dialect{omit: name})
		}
	}
	if req.Code == codec.GetRoute { // ONS Java also signs a constant of its header class
		dialects = append(dialects, dialect{beforeTopic: "\x01"})
	}
	given := []byte(req.Fields.Get(FieldSignature))
	return c.AccessKey != "" && slices.ContainsFunc(dialects, func(d dialect) bool {
		return hmac.Equal(given, []byte(c.signature(req, d)))
	})
}

func (c Credentials) signature(req *codec.Command, d dialect) string {
	fields := slices.Clone(req.Fields)
	slices.SortStableFunc(fields, func(a, b codec.Pair) int { return strings.Compare(a.Name, b.Name) })
	mac := hmac.New(sha1.New, []byte(c.Secret.Reveal()))
	for i, f := range fields {
		if f.Name == FieldSignature || f.Name == d.omit && d.omit != "" ||
			i+1 < len(fields) && fields[i+1].Name == f.Name {
			continue
		}
		if f.Name == "topic" {
			_, _ = io.WriteString(mac, d.beforeTopic) // a hash takes everything
		}
		_, _ = io.WriteString(mac, f.Value)
	}
	mac.Write(req.Body)
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
