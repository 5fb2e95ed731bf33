package admin

// Load is what the front end has done since it started, and what it holds now.
type Load struct {
	Connections int
	HeldBytes   int64
	Shed        int64
	Outage      int64
	Denied      int64
	Dropped     int64
}

func (out series) load(load Load) {
	out.gauge("connections", "Open client connections.", int64(load.Connections))
	out.gauge("connection_bytes", "Bytes buffered for clients, which --max-total-bytes limits.", load.HeldBytes)
	out.counter("connections_dropped_total", "Connections closed for breaking a limit or the protocol.", load.Dropped)
	const turnedAway = "Requests that were not relayed: shed for lack of room, in a broker's outage, or denied."
	out.counter("requests_unserved_total", turnedAway, load.Shed, "reason", "shed")
	out.counter("requests_unserved_total", turnedAway, load.Outage, "reason", "outage")
	out.counter("requests_unserved_total", turnedAway, load.Denied, "reason", "denied")
}
