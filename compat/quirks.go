package compat

import (
	"strings"

	"github.com/tminus-mq/tminus/codec"
)

// FieldNoCreate is set to "true" in a route look-up to ask a name server that creates
// topics on look-ups not to. Apache's never do, and ignore it.
const FieldNoCreate = "noCreate"

const (
	versionAliONS  = 121 // npm's ali-ons; Java's own 3.4.9 is long gone
	versionONS1888 = 300

	propertyONSImmunity = "CheckImmunityTimeInSeconds"
)

// NeedsTopicsCreated recognises ali-ons, which gives up on a topic that has no route,
// where other clients send by the template's and so create it. It also asks for its
// retry topic before the heartbeat that would create that.
func NeedsTopicsCreated(h codec.Head) bool { return h.Version == versionAliONS }

// NeedsTransactionIDs recognises ons-client up to 1.8.4. It takes a transaction's id
// from where only the ONS service puts it, and otherwise gives its callbacks null.
func NeedsTransactionIDs(f codec.Frame, h codec.Head) bool {
	return h.Version < versionONS1888 && f.RawField("OnsChannel") != nil
}

// AddTransactionID returns a half message's reply with the id in it, where a 5.x broker has it too.
func AddTransactionID(reply codec.Frame, id string) codec.Frame {
	c, err := codec.Decode(reply)
	if err != nil || !c.Code.IsStored() || c.Fields.Get("transactionId") != "" {
		return reply
	}
	c.Fields.Set("transactionId", id)
	return c.Encode()
}

// MarkTransaction puts the id in the half message of a check-back. Doing it here, and
// not in the send, leaves the producer's signature and the consumer's message alone.
func MarkTransaction(half *codec.Record) {
	if id := half.Properties.Get(codec.PropertyUniqueKey); half.Properties.Get(codec.PropertyTransactionID) == "" {
		half.Properties.Set(codec.PropertyTransactionID, id)
	}
}

// TranslateImmunity gives Apache's name to ONS's wait before the first check-back, and
// reports whether it changed the send's properties.
func TranslateImmunity(send *codec.Send) bool {
	seconds := strings.TrimSpace(send.Properties.Get(propertyONSImmunity))
	if seconds == "" || !send.IsHalf() || send.Properties.Get(codec.PropertyImmunity) != "" {
		return false
	}
	send.Properties.Set(codec.PropertyImmunity, seconds)
	return true
}

// MayNeedMending reports the requests that [Mend] has to see.
func MayNeedMending(h codec.Head) bool {
	return h.Code == codec.LitePullMessage || h.Code == codec.SendMessageBack
}

// Mend changes a request that the broker would mishandle, and reports whether it did.
// The client's signature stays valid: it covers neither the code nor an empty field.
func Mend(req *codec.Command, broker Settings) bool {
	_, hasTopic := req.Fields.Lookup("originTopic")
	switch {
	case req.Code == codec.LitePullMessage && broker.Version < Version5:
		// ons-client 1.8.8's PullConsumer sends a code that 4.x does not know.
		req.Code = codec.PullMessage
	case req.Code == codec.SendMessageBack && !hasTopic && req.Encoding == codec.JSON:
		// The C++ client leaves this out. 5.5 then fails on a dead letter, and the client drops the message.
		req.Fields.Set("originTopic", "")
	default:
		return false
	}
	return true
}
