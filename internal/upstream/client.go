package upstream

import (
	"context"
	"errors"
	"net"
	"slices"

	"github.com/tminus-mq/tminus/codec"
)

// Client makes signed requests of an [Endpoint], on one connection to each address,
// which it dials again when that is lost. It is safe for concurrent use.
type Client struct {
	endpoint Endpoint
	pool     pool
	names    *failover
}

// NewClient connects to nothing until it is asked to.
func NewClient(e Endpoint) *Client {
	c := &Client{endpoint: e, pool: pool{dial: patiently(e.Dialer()), peers: map[string]*peer{}}}
	c.names = &failover{addrs: e.NameServers, call: c.Call, timeout: sendTimeout}
	return c
}

// patiently dials again after a time-out, for as long as the request lasts. A dialer's own
// limit is short, to suit a proxy whose clients are waiting.
func patiently(dial Dialer) Dialer {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		for {
			conn, err := dial(ctx, addr)
			if late, ok := errors.AsType[net.Error](err); !ok || !late.Timeout() || ctx.Err() != nil {
				return conn, err
			}
		}
	}
}

// Close must follow the last call.
func (c *Client) Close() { c.pool.close() }

// Call returns the reply of the server at addr, whatever its code. It leaves req as it is.
func (c *Client) Call(ctx context.Context, addr string, req *codec.Command) (*codec.Command, error) {
	signed := *req
	if c.endpoint.Credentials.AccessKey != "" {
		// ONS's own clients all name their channel. Apache's brokers take it for one more signed field.
		signed.Fields = append(slices.Clip(req.Fields), codec.Pair{Name: "OnsChannel", Value: "ALIYUN"})
		c.endpoint.Credentials.Sign(&signed)
	}
	return c.pool.call(ctx, addr, &signed)
}

// Ask puts a request to one name server after another, until one answers.
func (c *Client) Ask(ctx context.Context, req *codec.Command) (*codec.Command, error) {
	return c.names.ask(ctx, req)
}
