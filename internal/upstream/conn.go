package upstream

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/remoting"
)

const (
	getRuntimeInfo codec.Code = 28
	// runWait is how long a release waits to learn which run of its broker answered.
	runWait = time.Second
)

// Conn is one of tminus's own connections. All its answers come from one run of one server,
// since a restart would close it.
type Conn struct {
	Addr   string
	client *remoting.Client
	id     string // stands for the run, if the server does not tell when it started

	run       atomic.Pointer[string]
	asking    atomic.Bool
	asked     chan struct{} // closed when the first attempt to read the run has ended
	markAsked func()
}

func newConn(addr string, client *remoting.Client) *Conn {
	asked := make(chan struct{})
	return &Conn{
		Addr: addr, client: client, id: "connection " + rand.Text()[:12],
		asked: asked, markAsked: sync.OnceFunc(func() { close(asked) }),
	}
}

// ConnTo returns the latest connection to an address, or nil. It does not wait.
func (c *Cluster) ConnTo(addr string) *Conn { return c.pool.peer(addr).conn.Load() }

// Run names the run of the broker that is at the other end of conn. It waits a second at most.
// Two runs never have the same name. One run has several, if the broker does not tell when it started.
func (c *Cluster) Run(ctx context.Context, conn *Conn) string {
	c.askRun(conn)
	ctx, cancel := context.WithTimeout(ctx, runWait)
	defer cancel()
	select {
	case <-conn.asked:
	case <-ctx.Done():
	}
	if run := conn.run.Load(); run != nil {
		return *run
	}
	return conn.id
}

// IsRun reports whether conn leads to a run that [Cluster.Run] has named, if that is known yet.
// It does not wait.
func (c *Cluster) IsRun(conn *Conn, name string) (same, known bool) {
	if conn == nil {
		return false, false
	}
	if name == conn.id {
		return true, true
	}
	c.askRun(conn)
	if run := conn.run.Load(); run != nil {
		return name == *run, true
	}
	return false, false
}

// askRun has the run read in the background, unless it is known.
func (c *Cluster) askRun(conn *Conn) {
	if conn.run.Load() != nil || conn.asking.Swap(true) {
		return
	}
	c.spawn(func(ctx context.Context) {
		defer conn.markAsked()
		defer conn.asking.Store(false)
		ctx, cancel := context.WithTimeout(ctx, sendTimeout)
		defer cancel()
		if run, err := c.readRun(ctx, conn); err == nil { // otherwise it is asked again when it is next needed
			conn.run.Store(&run)
		}
	})
}

func (c *Cluster) readRun(ctx context.Context, conn *Conn) (string, error) {
	var signers []compat.Credentials
	if c.cfg.Keys != nil {
		all := c.cfg.Keys().Signers()
		signers = append(signers, all[:min(len(all), maxSigners)]...)
	}
	for _, signer := range append(signers, compat.Credentials{}) {
		req := codec.NewRequest(getRuntimeInfo)
		signer.Sign(req)
		reply, err := conn.client.Call(ctx, req)
		if err != nil {
			return "", err
		}
		var info struct {
			Table struct {
				Started string `json:"bootTimestamp"`
			} `json:"table"`
		}
		if json.Unmarshal(reply.Body, &info) == nil && info.Table.Started != "" {
			return "started " + info.Table.Started[:min(len(info.Table.Started), 20)], nil
		}
	}
	return conn.id, nil
}
