package policy

import (
	"strings"

	"github.com/tminus-mq/tminus/codec"
)

// Apache's proxy gives each message a type by its properties, and refuses it unless its topic
// has that message.type, or MIXED. A release asks for no delay, so it is not of type DELAY.

const typeConflict = "TopicMessageType validate failed, the expected type is "

// TypeProperty returns the property that decides what Apache's proxy makes of a release, or ""
// for a NORMAL one.
func TypeProperty(properties codec.Pairs) string {
	for _, name := range []string{"TRANSFER_FLAG", "__SHARDINGKEY", "_SYS_MSG_PRIORITY_", "__LITE_TOPIC"} {
		if properties.Get(name) != "" {
			return name
		}
	}
	return ""
}

// ExpectedType reads the topic's type from the proxy's refusal of a message of another type.
func ExpectedType(remark string) (string, bool) {
	_, rest, ok := strings.Cut(remark, typeConflict)
	expected, _, _ := strings.Cut(rest, ",")
	return expected, ok
}

// ProxyLostBroker recognises the proxy's answer to a request for a broker that the name servers
// have dropped. It finds a broker by the route of a topic with the broker's name, so the answer is
// that of a missing topic. It means an outage only if the request was for a broker.
func ProxyLostBroker(remark string) bool {
	return strings.Contains(remark, "No topic route info in name server")
}

// MarkAsDelay makes the proxy count a send as of type DELAY. To a broker, level 0 is no delay.
func MarkAsDelay(send *codec.Send) { send.Properties.Set(codec.PropertyDelayLevel, "0") }
