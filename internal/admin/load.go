package admin

import "github.com/tminus-mq/tminus/internal/gateway"

func (out series) load(load gateway.Load) {
	out.gauge("connections", "Open client connections.", int64(load.Connections))
	out.gauge("connection_bytes", "Bytes buffered for clients, which --max-total-bytes limits.", load.HeldBytes)
	out.counter("connections_dropped_total", "Connections closed for breaking a limit or the protocol.",
		load.Dropped.Load())
	out.counter("connections_refused_total", "Connections closed at once, for a limit or for TLS.", load.TurnedAway)
	out.gauge("brokers_without_port", "Brokers that routes leave out, for lack of a port.", int64(load.LeftOut))
	out.counter("panics_total", "Panics while serving a client, each of which closed its connection.", load.Panics)

	const turnedAway = "Requests that were not relayed: shed for lack of room, in an outage, denied, or while stopping."
	out.counter("requests_unserved_total", turnedAway, load.Shed.Load(), "reason", "shed")
	out.counter("requests_unserved_total", turnedAway, load.Outage.Load(), "reason", "outage")
	out.counter("requests_unserved_total", turnedAway, load.Denied.Load(), "reason", "denied")
	out.counter("requests_unserved_total", turnedAway, load.Stopping.Load(), "reason", "stopping")
	out.counter("replies_dropped_total", "Replies of a client or a broker that were not passed on.",
		load.LostReplies.Load())
	out.counter("oneway_sends_lost_total", "One-way sends that were neither held nor passed on.",
		load.LostOneWay.Load())

	out.counter("past_times_total", "Sends that went at once, as their time was over a minute past.",
		load.PastTimes.Load())
	out.counter("bypassed_total", "Pulled messages that reached a broker early, without tminus.", load.Bypassed.Load())
}
