package gateway

import (
	"context"

	"github.com/tminus-mq/tminus/codec"
)

// Interceptor lets a test interfere with requests. It may run on an event loop, and must
// not block. It returns nil to let a request be, or a function that takes it over.
type Interceptor func(req *codec.Command) Interception

// Interception runs in a goroutine, and may wait until ctx ends. If it returns a
// reply, the client gets that. Otherwise the request is served after all if resume
// is set, and dropped if not.
type Interception func(ctx context.Context) (reply *codec.Command, resume bool)

// Interceptor returns the test's interceptor, or nil.
func (g *Gateway) Interceptor() Interceptor { return g.cfg.Intercept }

// runInterceptor returns neither a reply nor an error if the request is to be served.
func (g *Gateway) runInterceptor(ctx context.Context, req *codec.Command) (*codec.Command, error) {
	if g.cfg.Intercept == nil {
		return nil, nil
	}
	taken := g.cfg.Intercept(req)
	if taken == nil {
		return nil, nil
	}
	reply, resume := taken(ctx)
	if reply != nil || resume {
		return reply, nil
	}
	<-ctx.Done() // a dropped request gets no answer
	return nil, ctx.Err()
}
