package proxy

import "github.com/tminus-mq/tminus/codec"

// kind is how the proxy treats a request. Codes that are not listed here are
// relayed, and so are their replies, without a look.
type kind uint8

const (
	opaque    kind = iota
	send           // may be delayed; the reply has offset ids
	reply          // request-reply's answer: a send that is never delayed
	pull           // the reply has records
	query          // so has this one's, but an outage leaves it unanswered
	heartbeat      // kept, to be replayed
	goodbye        // ends that
	recall         // ours to answer, if the handle is

	route        // the rest are for name servers, and are answered off the loop
	cluster      // the reply names every broker
	systemTopics // the reply names one
	broadcast    // a change, which every name server must hear
)

// The name-server requests that change something, besides deleting a topic.
const (
	putKV           codec.Code = 100
	deleteKV        codec.Code = 102
	wipeWritePerm   codec.Code = 205
	registerTopic   codec.Code = 217
	updateNSConfig  codec.Code = 318
	restoreWritable codec.Code = 327
)

func (r role) kindOf(code codec.Code) kind {
	if r.names {
		switch code {
		case codec.GetRoute:
			return route
		case codec.GetClusterInfo:
			return cluster
		case codec.GetSystemTopics:
			return systemTopics
		case codec.DeleteTopicRoute, putKV, deleteKV, wipeWritePerm, registerTopic, updateNSConfig, restoreWritable:
			return broadcast
		}
	}
	if r.isBroker() {
		switch code {
		case codec.SendMessage, codec.SendMessageV2, codec.SendBatch:
			return send
		case codec.SendReply, codec.SendReplyV2:
			return reply
		case codec.PullMessage, codec.LitePullMessage, codec.PopMessage, codec.PeekMessage:
			return pull
		case codec.QueryMessage, codec.ViewMessage:
			return query
		case codec.Heartbeat:
			return heartbeat
		case codec.UnregisterClient:
			return goodbye
		case codec.RecallMessage:
			return recall
		}
	}
	return opaque
}

// retried reports whether every client takes code 14 for this kind as "try again".
// For most others an invented error does harm: Java reads one for a saved offset
// as "none" and skips the backlog, and Go reads one for a send-back as success.
func (k kind) retried() bool { return k == send || k == reply || k == pull }

func (k kind) forNameServers() bool { return k >= route }

// role is what a port stands for: the name servers, a broker, or both.
type role struct {
	names  bool
	broker brokerID
	port   *binding // nil on the name-server port
}

func (r role) isBroker() bool { return r.broker.Name != "" }
