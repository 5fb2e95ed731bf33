package upstream

import (
	"context"
	"fmt"

	"github.com/tminus-mq/tminus/codec"
)

// Call makes a request of a broker's master.
func (c *Cluster) Call(ctx context.Context, broker string, req *codec.Command) (*codec.Command, error) {
	addr := c.Addr(broker, codec.MasterID)
	if addr == "" {
		return nil, fmt.Errorf("no name server has named a master for broker %q", broker)
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return c.pool.call(ctx, addr, req)
}
