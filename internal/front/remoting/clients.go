package remoting

import (
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// heartbeatInterval is how often a client's heartbeats are read, at most.
	heartbeatInterval = time.Second
	maxHeartbeatRead  = 256 << 10
)

// clientInfo tells the gateway what a session hears of its client.
type clientInfo struct {
	listed        *gateway.Connection
	heard         bool // a request has been read
	failsFast     bool // see [wire.FailsFast]
	heartbeatRead time.Time
}

// note reads a client's first request, and its heartbeats.
func (c *clientInfo) note(r *request, now time.Time) {
	beat := r.kind == wire.Heartbeat && len(r.frame) <= maxHeartbeatRead &&
		now.Sub(c.heartbeatRead) >= heartbeatInterval
	if c.heard && !beat {
		return
	}
	cmd, err := codec.Decode(r.frame)
	if err != nil {
		return // unreachable, as the head has been read
	}
	c.heard = true
	c.failsFast = wire.FailsFast(cmd)
	if beat {
		c.heartbeatRead = now
	}
	c.listed.Update(func(client *gateway.Client) {
		client.Language = wire.Short(cmd.Language)
		client.Version = compat.ClientVersion(cmd)
		client.AccessKey = wire.Short(cmd.Fields.Get(compat.FieldAccessKey))
		if beat {
			readHeartbeat(client, cmd.Body)
		}
	})
}

// readHeartbeat changes nothing if the body is malformed: that is the broker's to say.
func readHeartbeat(c *gateway.Client, body []byte) {
	beat, err := wire.ParseHeartbeat(body)
	if err != nil {
		return
	}
	c.ClientID = wire.Short(beat.ClientID)
	c.Producers = nil
	c.Consumers = nil
	for _, producer := range beat.Producers {
		if producer.Group != "CLIENT_INNER_PRODUCER" { // every Java client has that one
			c.Producers = gateway.WithGroup(c.Producers, producer.Group)
		}
	}
	for _, consumer := range beat.Consumers {
		c.Consumers = gateway.WithGroup(c.Consumers, consumer.Group)
	}
}
