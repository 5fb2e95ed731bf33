package grpc

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/hex"
	"net/netip"
	"strings"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/auth"
	"github.com/tminus-mq/tminus/internal/gateway"
)

// identityOf checks a signature, which covers only the date. Clients write that in their own time zone,
// so its age cannot be checked.
func identityOf(authorization, date string, from netip.Addr) gateway.Identity {
	key, signature := parseAuthorization(authorization)
	verify := func(account compat.Credentials) bool {
		mac := hmac.New(sha1.New, []byte(account.Secret.Reveal()))
		mac.Write([]byte(date))
		given, err := hex.DecodeString(signature)
		return err == nil && date != "" && hmac.Equal(given, mac.Sum(nil))
	}
	return func(accounts *auth.Accounts) (auth.Caller, error) {
		return accounts.Check(auth.Proof{AccessKey: key, Signed: signature != "", Verify: verify}, from)
	}
}

// parseAuthorization reads "MQv2-HMAC-SHA1 Credential=KEY, SignedHeaders=x-mq-date-time, Signature=HEX".
// ons-client and Go's client put "/region/service" after the key.
func parseAuthorization(header string) (key, signature string) {
	_, items, _ := strings.Cut(header, " ")
	for item := range strings.SplitSeq(items, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(item), "="); name {
		case "Credential":
			key = value
		case "Signature":
			signature = value
		}
	}
	if parts := strings.Split(key, "/"); len(parts) > 2 {
		key = strings.Join(parts[:len(parts)-2], "/")
	}
	return key, signature
}
