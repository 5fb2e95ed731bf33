package hold

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/upstream"
	"github.com/tminus-mq/tminus/internal/wire"
)

// witness is who answered a release with code 10, 11 or 12: stored, but not flushed or not replicated.
type witness struct {
	broker string
	addr   string
	code   codec.Code
	host   string // from the reply's message id. It tells the nodes behind Apache's proxy apart
	run    string // see [upstream.Cluster.Run]
}

// witnessFormat is stored with each unconfirmed copy, and shown to operators. Any text may follow it.
const witnessFormat = "broker %q at %q answered code %d (store host %q, %q)"

func (w witness) String() string {
	return fmt.Sprintf(witnessFormat, w.broker, w.addr, w.code, w.host, w.run) + ": " + wire.CodeName(w.code)
}

func parseWitness(remark string) (w witness, err error) {
	_, err = fmt.Sscanf(remark, witnessFormat, &w.broker, &w.addr, &w.code, &w.host, &w.run)
	return w, err
}

// storeHostOf returns the address in a send reply's message id, or "".
func storeHostOf(reply *codec.Command) string {
	first, _, _ := strings.Cut(reply.Fields.Get("msgId"), ",")
	id, err := codec.ParseOffsetID(first)
	if err != nil {
		return ""
	}
	return id.Host.String()
}

// storedRelease is a release that a broker has stored.
type storedRelease struct {
	began time.Duration // the uptime before it was sent
	conn  *client.Conn
	host  string
}

// confirmer is the schedulers' [delay.Confirmer]. A broker flushes and replicates its log in order.
// So code 0 for one release shows that all that the same run of that broker stored earlier is safe.
type confirmer struct {
	cluster *upstream.Cluster

	mu        sync.Mutex
	stored    map[string]storedRelease // each broker's latest
	confirmed map[string]storedRelease // each broker's latest with code 0

	// Confirm is asked about one remark many times in a row.
	lastRemark  string
	lastWitness witness
}

// record takes note of a reply that says "stored", and returns what it means for the messages.
func (c *confirmer) record(
	ctx context.Context, broker string, began time.Duration, conn *client.Conn, reply *codec.Command,
) delay.Result {
	release := storedRelease{began: began, conn: conn, host: storeHostOf(reply)}
	c.mu.Lock()
	if began > c.stored[broker].began {
		c.stored[broker] = release
	}
	if began > c.confirmed[broker].began && reply.Code == codec.Success {
		c.confirmed[broker] = release
	}
	c.mu.Unlock()

	if reply.Code == codec.Success {
		return delay.Result{Status: delay.Delivered}
	}
	w := witness{broker: broker, addr: conn.Addr, code: reply.Code, host: release.host, run: c.cluster.Run(ctx, conn)}
	return delay.Result{Status: delay.Unconfirmed, Remark: w.String()}
}

// Confirm implements [delay.Confirmer].
func (c *confirmer) Confirm(remark string, answered time.Duration) delay.Fate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if remark != c.lastRemark {
		w, err := parseWitness(remark)
		if err != nil {
			return delay.Keep // until its time is up
		}
		c.lastRemark = remark
		c.lastWitness = w
	}
	switch w := c.lastWitness; {
	case c.isCovered(w, answered):
		return delay.Remove
	case c.hasNewMaster(w, answered), w.code == codec.FlushDiskTimeout && c.hasRestarted(w):
		return delay.Return
	}
	return delay.Keep
}

func (c *confirmer) isCovered(w witness, answered time.Duration) bool {
	latest := c.confirmed[w.broker]
	if latest.began <= answered || latest.conn.Addr != w.addr || latest.host != w.host {
		return false
	}
	same, _ := c.cluster.IsRun(latest.conn, w.run)
	return same
}

func (c *confirmer) hasNewMaster(w witness, answered time.Duration) bool {
	if addr := c.cluster.Addr(w.broker, codec.MasterID); addr != "" && addr != w.addr {
		return true
	}
	latest := c.stored[w.broker]
	return latest.began > answered && latest.host != "" && w.host != "" && latest.host != w.host
}

// hasRestarted is never true of an upstream that does not tell when it started, such as Apache's proxy.
// Otherwise every new connection would repeat its copies.
func (c *confirmer) hasRestarted(w witness) bool {
	conn := c.cluster.ConnTo(w.addr)
	same, known := c.cluster.IsRun(conn, w.run)
	return known && !same && conn.TellsStart()
}
