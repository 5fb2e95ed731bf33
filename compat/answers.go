package compat

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// outageRemarks are the parts of a system error's remark that show a server's state.
var outageRemarks = []string{
	// From a broker.
	"broker busy",                 // 4.x: the page cache is busy, or DLedger got no quorum in time
	"in-sync replicas not enough", // 5.x: too few slaves, or DLedger got no quorum in time
	"service not available",
	"create mapped file failed",
	"broker unable to service", // it is before its startAcceptSendRequestTimeStamp
	"store putMessage return null",
	"UNKNOWN_ERROR", // the append failed, or DLedger changed its leader during it

	// From a name server that has just started.
	"name server not ready",

	// From Apache's proxy, which passes on the message of its own exception.
	"connect to ",
	"send request to <",
	"wait response on the channel <",
	"invokeAsync",
	"invokeSync",
	"cannot find broker",
	"route.BrokerData", // a NullPointerException: the name server has dropped the broker
}

// IsACLRefusal recognises ACL 1.0's refusals, which only their remark sets apart, and ACL 2.0's.
func IsACLRefusal(reply *codec.Command) bool {
	if reply.Code == codec.NoPermission {
		return !isReadOnly(reply)
	}
	return reply.Code == codec.SystemError && aclRemark.MatchString(reply.Remark)
}

// aclRemark matches what ACL 1.0 says under code 1, and what Apache's proxy says for ACL 2.0.
var aclRemark = regexp.MustCompile(`AclException|^username cannot be null|^check signature failed|` +
	`^User:.* (has no permission to access|not found|is disabled)`)

// IsBusy reports an answer that says nothing about the request, only that the server
// cannot take it now. Many of these are system errors, which only their remark sets apart.
func IsBusy(reply *codec.Command) bool {
	switch reply.Code {
	case codec.SystemBusy, codec.ServiceNotAvailable, codec.GoAway:
		return true
	case codec.NoPermission:
		return isReadOnly(reply)
	case codec.SystemError:
		// On Java 8 the proxy's NullPointerException has no message.
		return reply.Remark == "" || isOutageRemark(reply.Remark)
	}
	return false
}

func isOutageRemark(remark string) bool {
	// These two quote names that a user chose.
	if wire.SaysNoSuchQueue(remark) || strings.Contains(remark, "AclException") {
		return false
	}
	return slices.ContainsFunc(outageRemarks, func(part string) bool { return strings.Contains(remark, part) })
}

// isReadOnly recognises a broker whose brokerPermission forbids writing, as it does before maintenance.
func isReadOnly(reply *codec.Command) bool {
	return strings.HasPrefix(reply.Remark, "the broker[") &&
		strings.HasSuffix(reply.Remark, "] sending message is forbidden")
}
