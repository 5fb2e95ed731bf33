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

	out.Counter("past_times_total", "Sends that went at once, as their time was over a minute past.",
		load.PastTimes.Load())
	out.Counter("bypassed_total", "Pulled messages that reached a broker early, without tminus.", load.Bypassed.Load())
}
