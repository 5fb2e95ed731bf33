package broker

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/tminus-mq/tminus/internal/broker/storage"
	"github.com/tminus-mq/tminus/remoting"
)

const maxConns = 32 << 10

// Dial returns a new connection, a [*net.UnixConn], on which the broker answers
// as name server and as broker. A client's place in its groups lasts as long as
// its connection.
func (b *Broker) Dial(ctx context.Context) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	theirs, ours, err := remoting.SocketPair()
	if err != nil {
		return nil, fmt.Errorf("connect to the embedded broker: %w", err)
	}
	if err := b.serve(ours); err != nil {
		return nil, errors.Join(err, theirs.Close(), ours.Close())
	}
	return theirs, nil
}

func (b *Broker) serve(socket net.Conn) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.conns == nil {
		return storage.ErrClosed
	}
	if len(b.conns) >= maxConns {
		return fmt.Errorf("the embedded broker has %d connections, which is its limit", maxConns)
	}
	c := newConn(b, socket)
	b.conns[c] = struct{}{}
	c.spawn(c.write)
	c.spawn(func() {
		defer b.disconnect(c)
		c.read()
	})
	return nil
}

// disconnect closes a connection and takes its client out of its groups.
func (b *Broker) disconnect(c *conn) {
	c.close()
	b.mu.Lock()
	delete(b.conns, c)
	b.mu.Unlock()
	b.notify(b.clients.disconnect(c))
}
