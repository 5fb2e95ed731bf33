package upstream

import (
	"context"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/internal/client"
)

// runWait is how long a release waits to learn which run of its broker answered.
const runWait = time.Second

// ConnTo returns the latest connection to an address, or nil. It does not wait.
func (c *Cluster) ConnTo(addr string) *client.Conn { return c.pool.Latest(addr) }

// Run names the run of the broker that is at the other end of conn. It waits a second at most.
// Two runs never have the same name. One run has several, if the broker does not tell when it started.
func (c *Cluster) Run(ctx context.Context, conn *client.Conn) string {
	if name, known := c.knownRun(conn); known {
		return name
	}
	select {
	case <-conn.RunAsked():
	case <-time.After(runWait):
	case <-ctx.Done():
	}
	name, _ := conn.Run()
	return name
}

// IsRun reports whether conn leads to a run that [Cluster.Run] has named, if that is known yet.
// It does not wait.
func (c *Cluster) IsRun(conn *client.Conn, name string) (same, known bool) {
	if conn == nil {
		return false, false
	}
	if name == conn.ID {
		return true, true
	}
	run, known := c.knownRun(conn)
	return name == run, known
}

// knownRun has a run that is not known yet read in the background.
func (c *Cluster) knownRun(conn *client.Conn) (name string, known bool) {
	name, known = conn.Run()
	if !known {
		// A broker with ACL logs an unsigned request, so that comes last.
		signers := c.signers()
		signers = slices.Concat(signers[1:], signers[:1])
		c.spawn(func(ctx context.Context) { conn.ReadRun(ctx, signers) })
	}
	return name, known
}
