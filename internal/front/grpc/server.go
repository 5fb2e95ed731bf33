// Package grpc is the front end for RocketMQ's two gRPC protocols: apache.rocketmq.v2 of RocketMQ 5's clients,
// and apache.rocketmq.v1 of ons-client 2.0. It turns their calls into those of the gateway.
//
// No call depends on an earlier one, so a client may reach any replica, and carry on after a restart.
// Both protocols put an error in the reply, under gRPC's status OK.
//
// Start with [Start].
package grpc

import (
	"context"
	"net"
	"runtime"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/tminus-mq/tminus/internal/gateway"
)

const (
	// maxStreams bounds the calls of one connection. A client queues further ones.
	maxStreams  = 1024
	maxMetadata = 16 << 10
	// streamWindow is how much of a call a client may send before it is read.
	streamWindow = 64 << 10
	connWindow   = 4 << 20
	// leastPing is below what any client uses, with or without a call.
	leastPing = 5 * time.Second
	// workersPerCore spares most calls a new goroutine, whose stack would have to grow.
	workersPerCore = 64
)

// Config describes a [Server].
type Config struct {
	Listener *gateway.Listener
	Gateway  *gateway.Gateway
	// Refusal, if set, is the answer to every call.
	Refusal error

	MaxMessage int
	// MessageTimeout closes a connection that leaves a request half sent.
	MessageTimeout time.Duration
	// IdleTimeout closes one that has no call, or answers no ping.
	IdleTimeout time.Duration
}

// Server serves clients until [Server.Close].
type Server struct {
	cfg     Config
	gateway *gateway.Gateway
	grpc    *grpc.Server
	served  chan struct{}

	stopping context.Context //nolint:containedctx // ends the calls that wait for commands
	stop     context.CancelFunc
}

// Start begins to serve.
func Start(cfg Config) *Server {
	s := &Server{cfg: cfg, gateway: cfg.Gateway, served: make(chan struct{})}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.grpc = grpc.NewServer(
		grpc.ForceServerCodecV2(meteredCodec{}),
		grpc.UnknownServiceHandler(refuseUnknown),
		grpc.MaxRecvMsgSize(cfg.MaxMessage),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.MaxHeaderListSize(maxMetadata),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		grpc.ConnectionTimeout(cfg.MessageTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: cfg.IdleTimeout, Time: cfg.IdleTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: leastPing, PermitWithoutStream: true}),
		grpc.NumStreamWorkers(uint32(workersPerCore*min(runtime.GOMAXPROCS(0), 8))),
		grpc.WaitForHandlers(true),
	)
	s.grpc.RegisterService(s.serviceV2(), nil)
	s.grpc.RegisterService(s.serviceV1(), nil)
	go func() {
		defer close(s.served)
		_ = s.grpc.Serve(listener{Listener: cfg.Listener, server: s}) // it fails only once it is closed
	}()
	return s
}

// Close answers the calls in progress, for as long as ctx allows, and then closes every connection.
func (s *Server) Close(ctx context.Context) {
	s.stop()
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
	<-s.served
}

type listener struct {
	*gateway.Listener
	server *Server
}

func (l listener) Accept() (net.Conn, error) {
	link, err := l.AcceptLink()
	if err != nil {
		return nil, err
	}
	c := newConn(link)
	// A stop of the library would wait for a handshake that the client has left unfinished.
	c.endHandshake = context.AfterFunc(l.server.stopping, func() { _ = link.Close() })
	return c, nil
}

func refuseUnknown(_ any, stream grpc.ServerStream) error {
	connOf(stream.Context()).settle(streamWindow)
	method, _ := grpc.MethodFromServerStream(stream)
	return status.Errorf(codes.Unimplemented, "tminus does not serve %.200q", method)
}
