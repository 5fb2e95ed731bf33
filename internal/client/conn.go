package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"sync/atomic"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/remoting"
)

// Conn is a connection of a [Pool]. All its answers come from one run of one server, since a
// restart would close it.
type Conn struct {
	Addr string
	// ID is unique. It stands for the server's run, unless the server tells when it started.
	ID     string
	client *remoting.Client

	run       atomic.Pointer[string]
	asking    atomic.Bool
	asked     <-chan struct{}
	markAsked func()
}

func newConn(addr string, client *remoting.Client) *Conn {
	asked, markAsked := context.WithCancel(context.Background())
	return &Conn{
		Addr: addr, ID: "connection " + rand.Text()[:12], client: client,
		asked: asked.Done(), markAsked: markAsked,
	}
}

// IsOpen reports whether the connection has not failed yet.
func (c *Conn) IsOpen() bool { return c.client.Err() == nil }

// Run names the run of the broker at the other end, if [Conn.ReadRun] has found that out.
// Two runs never have the same name.
func (c *Conn) Run() (name string, known bool) {
	if run := c.run.Load(); run != nil {
		return *run, true
	}
	return c.ID, false
}

// TellsStart reports whether the run is known, and is named by the time when the broker started.
func (c *Conn) TellsStart() bool {
	name, _ := c.Run()
	return name != c.ID
}

// RunAsked is closed when the first [Conn.ReadRun] has ended.
func (c *Conn) RunAsked() <-chan struct{} { return c.asked }

// ReadRun asks the broker when it started, as one account after another. It returns at once if
// another call is asking. If it gets no answer, the run stays unknown.
func (c *Conn) ReadRun(ctx context.Context, signers []compat.Credentials) {
	if c.asking.Swap(true) {
		return
	}
	defer c.markAsked()
	defer c.asking.Store(false)
	if _, known := c.Run(); known { // another call has just found out
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ReplyTimeout)
	defer cancel()
	for _, signer := range signers {
		req := codec.NewRequest(wire.GetRuntimeInfo)
		signer.Sign(req)
		reply, err := c.client.Call(ctx, req)
		if err != nil {
			return
		}
		var info struct {
			Table struct {
				Started string `json:"bootTimestamp"`
			} `json:"table"`
		}
		if json.Unmarshal(reply.Body, &info) == nil && info.Table.Started != "" {
			c.run.Store(new("started " + info.Table.Started[:min(len(info.Table.Started), 20)]))
			return
		}
	}
	c.run.Store(&c.ID)
}
