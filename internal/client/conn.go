package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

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
	asks      *rate.Limiter // a broker logs each request that fails
	asked     <-chan struct{}
	markAsked func()
}

func newConn(addr string, client *remoting.Client) *Conn {
	asked, markAsked := context.WithCancel(context.Background())
	return &Conn{
		Addr: addr, ID: "connection " + rand.Text()[:12], client: client,
		asks: rate.NewLimiter(rate.Every(time.Second), 3), asked: asked.Done(), markAsked: markAsked,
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
// another call is asking. If it gets no answer, or the broker fails, the run stays unknown.
//
// A real broker answers SYSTEM_ERROR for about a second after its start, until it has its first statistics.
func (c *Conn) ReadRun(ctx context.Context, signers []compat.Credentials) {
	if c.asking.Swap(true) {
		return
	}
	defer c.markAsked()
	defer c.asking.Store(false)
	if _, known := c.Run(); known { // another call has just found out
		return
	}
	if !c.asks.Allow() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ReplyTimeout)
	defer cancel()
	failed := false
	for _, signer := range signers {
		req := codec.NewRequest(wire.GetRuntimeInfo)
		signer.Sign(req)
		reply, err := c.client.Call(ctx, req)
		if err != nil {
			return
		}
		failed = failed || mayAnswerLater(reply)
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
	if !failed {
		c.run.Store(&c.ID)
	}
}

func mayAnswerLater(reply *codec.Command) bool {
	return compat.IsBusy(reply) || reply.Code == codec.SystemError && !compat.IsACLRefusal(reply)
}
