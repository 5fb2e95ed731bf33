package onshttp

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/auth"
)

// maxSkew is how far a signed request's date may be from the real clock, as on ONS.
const maxSkew = 15 * time.Minute

// identify requires a date even without accounts. No web page can set one, so none can make a visitor's
// browser use this API.
func (e *exchange) identify() error {
	written := e.r.Header.Get("Date")
	if written == "" {
		return refuse(http.StatusBadRequest, "MissingDateHeader", "the request has no Date header; add one")
	}
	date, err := http.ParseTime(written)
	if err != nil {
		return refuse(http.StatusBadRequest, "InvalidDateHeader", "the Date %.60q is not written like %q",
			written, http.TimeFormat)
	}

	key, signature := parseAuthorization(e.r.Header.Get("Authorization"))
	known := false
	verify := func(account compat.Credentials) bool {
		known = true
		return hmac.Equal([]byte(signature), []byte(sign(e.r, account.Secret.Reveal())))
	}
	e.from = e.link.Origin(nil)
	caller, err := e.gateway.Identify(func(accounts *auth.Accounts) (auth.Caller, error) {
		return accounts.Check(auth.Proof{AccessKey: key, Signed: signature != "", Verify: verify}, e.from.Client.Addr())
	})
	skew := e.cfg.Clock.Now().Sub(date).Abs()
	switch {
	case err == nil && known && skew > maxSkew:
		err = refuse(http.StatusRequestTimeout, "TimeExpired",
			"the Date is %s from the server's clock, and the limit is %s; set the client's clock",
			skew.Round(time.Second), maxSkew)
	case err == nil:
	case e.r.Header.Get("Authorization") == "":
		err = refuse(http.StatusBadRequest, "MissingAuthorizationHeader", "%v", err)
	case key == "" || signature == "":
		err = refuse(http.StatusBadRequest, "InvalidAuthorizationHeader", "Authorization is not MQ KEY:SIGNATURE")
	case known:
		err = refuse(http.StatusForbidden, "SignatureDoesNotMatch", "%v", err)
	default:
		err = refuse(http.StatusForbidden, "InvalidAccessKeyId", "%v", err)
	}
	if err != nil {
		e.gateway.NoteDenied(e.from.Client, 0, err)
		return err
	}
	e.from.Identity = func(*auth.Accounts) (auth.Caller, error) { return caller, nil }
	if caller.Anonymous {
		e.list("")
	} else {
		e.list(caller.AccessKey)
	}
	return nil
}

// parseAuthorization reads "MQ KEY:SIGNATURE".
func parseAuthorization(header string) (key, signature string) {
	rest, ok := strings.CutPrefix(header, "MQ ")
	if colon := strings.LastIndexByte(rest, ':'); ok && colon >= 0 {
		return rest[:colon], rest[colon+1:]
	}
	return "", ""
}

// sign covers the method, some headers and the target as it was sent. The body is covered only by Content-MD5.
func sign(r *http.Request, secret string) string {
	var own []string
	for name := range r.Header {
		if name := strings.ToLower(name); strings.HasPrefix(name, "x-mq-") {
			own = append(own, name)
		}
	}
	slices.Sort(own)
	lines := []string{r.Method, r.Header.Get("Content-MD5"), r.Header.Get("Content-Type"), r.Header.Get("Date")}
	for _, name := range own {
		lines = append(lines, name+":"+r.Header.Get(name))
	}
	mac := hmac.New(sha1.New, []byte(secret))
	mac.Write([]byte(strings.Join(append(lines, r.RequestURI), "\n")))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// checkDigest takes both the standard form and that of the SDKs, which encode the hex digits.
func checkDigest(header string, sum []byte) error {
	given, _ := base64.StdEncoding.DecodeString(header) // what is not Base64 does not match
	if header == "" || string(given) == string(sum) || strings.EqualFold(string(given), hex.EncodeToString(sum)) {
		return nil
	}
	return refuse(http.StatusBadRequest, "InvalidDigest", "the Content-MD5 %.60q is not that of the body", header)
}
