package admin

import (
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/metrics"
)

func writeLoad(out metrics.Series, load gateway.Load) {
	out.Gauge("connections", "Open client connections.", int64(load.Connections))
	out.Gauge("connection_bytes", "Bytes buffered for clients, which --max-total-bytes limits.", load.HeldBytes)
	out.Counter("connections_dropped_total", "Connections closed for breaking a limit or the protocol.",
		load.Dropped.Load())
	out.Counter("connections_refused_total", "Connections closed at once, for a limit or for TLS.", load.TurnedAway)
	out.Gauge("brokers_without_port", "Brokers that routes leave out, for lack of a port.", int64(load.LeftOut))
	out.Counter("panics_total", "Panics while serving a client, each of which closed its connection.", load.Panics)

	const turnedAway = "Requests that were not relayed: shed for lack of room, in an outage, denied, or while stopping."
	out.Counter("requests_unserved_total", turnedAway, load.Shed.Load(), "reason", "shed")
	out.Counter("requests_unserved_total", turnedAway, load.Outage.Load(), "reason", "outage")
	out.Counter("requests_unserved_total", turnedAway, load.Denied.Load(), "reason", "denied")
	out.Counter("requests_unserved_total", turnedAway, load.Stopping.Load(), "reason", "stopping")
	out.Counter("replies_dropped_total", "Replies of a client or a broker that were not passed on.",
		load.LostReplies.Load())
	out.Counter("oneway_sends_lost_total", "One-way sends that were neither held nor passed on.",
		load.LostOneWay.Load())

	consumers := load.Consumers
	out.Gauge("receives_waiting", "Receives and polls in progress, over gRPC and HTTP.", consumers.Waiting.Load())
	out.Counter("received_total", "Messages handed to gRPC and HTTP consumers.", consumers.Received.Load())
	out.Counter("redelivered_total", "Those of them that had been handed out before.", consumers.Redelivered.Load())
	out.Counter("acknowledged_total", "Messages that such consumers have acknowledged.", consumers.Acked.Load())
	out.Counter("dead_letters_total", "Messages of such consumers that have become dead letters.",
		consumers.DeadLetters.Load())
	out.Counter("deleted_unacknowledged_total", "Messages that a broker deleted before such a consumer had ended them.",
		consumers.Lost.Load())

	out.Counter("past_times_total", "Sends that went at once, as their time was over a minute past.",
		load.PastTimes.Load())
	out.Counter("bypassed_total", "Pulled messages that reached a broker early, without tminus.", load.Bypassed.Load())
}
