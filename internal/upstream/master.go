package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

// busyLasts is how long a broker's "busy" counts against its health, if it says nothing more.
const busyLasts = time.Minute

// busyAnswer is a broker's last answer to a release, if that said that it takes no sends.
type busyAnswer struct {
	err error
	at  time.Time
}

// Call makes a request of a broker's master.
func (c *Cluster) Call(ctx context.Context, broker string, req *codec.Command) (*codec.Command, error) {
	reply, _, err := c.callMaster(ctx, broker, req)
	return reply, err
}

// Send is [Cluster.Call] for a release. It also returns the connection that answered, and lets
// the answer count towards the broker's health.
func (c *Cluster) Send(ctx context.Context, broker string, req *codec.Command) (*codec.Command, *client.Conn, error) {
	reply, conn, err := c.callMaster(ctx, broker, req)
	if err != nil {
		return nil, nil, err
	}
	c.knownRun(conn) // a broker that is in trouble is slow to tell
	if compat.IsBusy(reply) {
		busy := fmt.Errorf("it takes no sends: %s: %.200s", wire.DescribeCode(reply.Code), reply.Remark)
		c.busy.Store(broker, busyAnswer{err: busy, at: time.Now()})
	} else {
		c.busy.Delete(broker)
	}
	return reply, conn, nil
}

func (c *Cluster) callMaster(
	ctx context.Context, broker string, req *codec.Command,
) (*codec.Command, *client.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, client.ReplyTimeout)
	defer cancel()
	return c.exchange(ctx, c.pool, broker, req)
}

func (c *Cluster) exchange(
	ctx context.Context, pool *client.Pool, broker string, req *codec.Command,
) (*codec.Command, *client.Conn, error) {
	addr := c.Addr(broker, codec.MasterID)
	if addr == "" {
		return nil, nil, fmt.Errorf("%w: no name server has named a master for broker %q", client.ErrNotSent, broker)
	}
	return pool.Exchange(ctx, addr, req)
}

// callAsTminus makes a request that is not a client's.
func (c *Cluster) callAsTminus(
	ctx context.Context, broker string, req *codec.Command,
) (*codec.Command, *client.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, client.ReplyTimeout)
	defer cancel()
	return c.callAsAnyone(ctx, c.pool, "", broker, req)
}

// callAsAnyone makes a request as one account after another, until the broker allows it.
// If there is an account with the key first, that one begins.
func (c *Cluster) callAsAnyone(
	ctx context.Context, pool *client.Pool, first, broker string, req *codec.Command,
) (reply *codec.Command, conn *client.Conn, err error) {
	signers := c.signers()
	if c.KnownSettings(broker).ACL && len(signers) > 1 {
		signers[0], _ = c.Signer(first) // the broker would log an unsigned request
		if signers[0].AccessKey == "" {
			signers = signers[1:]
		}
	}
	for _, signer := range signers {
		signed := *req
		signed.Fields = slices.Clone(req.Fields)
		signer.Sign(&signed)
		reply, conn, err = c.exchange(ctx, pool, broker, &signed)
		if err != nil || !compat.IsACLRefusal(reply) {
			break
		}
	}
	return reply, conn, err
}

// Trouble returns why a broker's master takes no sends, or nil. It does not wait.
func (c *Cluster) Trouble(broker string) error {
	addr := c.Addr(broker, codec.MasterID)
	if addr == "" {
		return errors.New("no name server has named its master")
	}
	if err := c.pool.Trouble(addr); err != nil {
		return err
	}
	last, _ := c.busy.Load(broker)
	if busy, ok := last.(busyAnswer); ok && time.Since(busy.at) < busyLasts {
		return busy.err
	}
	return nil
}
