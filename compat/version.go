package compat

import (
	"fmt"

	"github.com/tminus-mq/tminus/codec"
)

// From 4.0.0 on, a release's ordinal counts two for each patch, and ten patches for each minor version.
const version4 = 213

// onsVersions has ons-client's own ordinals, which overlap with Apache's.
var onsVersions = map[int32]string{280: "1.7.9", 282: "1.8.0", 285: "1.8.4", versionONS1888: "1.8.8"}

// ClientVersion names the library that made a request, as far as the request tells.
func ClientVersion(req *codec.Command) string {
	_, ons := req.Fields.Lookup("OnsChannel")
	switch v := req.Version; {
	case req.Language == "GO":
		return "rocketmq-client-go" // every release claims to be 4.5.2
	case v == versionAliONS:
		return "ali-ons"
	case ons && req.Language == "JAVA" && onsVersions[v] != "":
		return "ons-client " + onsVersions[v]
	case ons || v < version4:
		return fmt.Sprintf("protocol %d", v)
	default:
		n := (v - version4 + 1) / 2 // a snapshot goes by the release that it led to
		return fmt.Sprintf("RocketMQ %d.%d.%d", 4+n/100, n/10%10, n%10)
	}
}
