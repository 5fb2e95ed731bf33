// Package grpcclient makes the calls of RocketMQ's gRPC protocols, for tminus's commands and tests. It is never
// on the serving path. Start with [Dial].
package grpcclient

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/wire/v1pb"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

const window = 4 << 20

// Config describes a [Client].
type Config struct {
	Addr string
	// Credentials sign every call. The zero value signs none.
	Credentials compat.Credentials
	// TLS is nil for a plain connection.
	TLS *tls.Config
}

// Client is one client id on one connection. It is safe for concurrent use.
type Client struct {
	ID string

	cfg  Config
	conn *grpc.ClientConn
}

// Dial connects when the first call is made, and again after a failure.
func Dial(cfg Config) (*Client, error) {
	transport := insecure.NewCredentials()
	if cfg.TLS != nil {
		transport = credentials.NewTLS(cfg.TLS)
	}
	conn, err := grpc.NewClient("passthrough:///"+cfg.Addr,
		grpc.WithTransportCredentials(transport), grpc.WithNoProxy(), grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2*codec.MaxFrameSize)))
	if err != nil {
		return nil, err
	}
	return &Client{ID: "tminus@" + rand.Text()[:12], cfg: cfg, conn: conn}, nil
}

// Close ends the calls in progress.
func (c *Client) Close() { _ = c.conn.Close() }

// describe adds the metadata of every call.
func (c *Client) describe(ctx context.Context) context.Context {
	date := time.Now().UTC().Format("20060102T150405Z")
	pairs := []string{
		"x-mq-client-id", c.ID, "x-mq-language", "GO", "x-mq-protocol", "v2", "x-mq-client-version", "5.0.0",
		"x-mq-date-time", date,
	}
	if account := c.cfg.Credentials; account.AccessKey != "" {
		mac := hmac.New(sha1.New, []byte(account.Secret.Reveal()))
		mac.Write([]byte(date))
		pairs = append(pairs, "authorization", fmt.Sprintf(
			"MQv2-HMAC-SHA1 Credential=%s, SignedHeaders=x-mq-date-time, Signature=%X",
			account.AccessKey, mac.Sum(nil)))
	}
	return metadata.AppendToOutgoingContext(ctx, pairs...)
}

// Call makes a call of v2, such as "SendMessage". It does not look at the reply's status.
func (c *Client) Call(ctx context.Context, method string, req, reply proto.Message) error {
	return c.conn.Invoke(c.describe(ctx), "/"+v2pb.Service+"/"+method, req, reply)
}

// CallV1 is [Client.Call] for v1.
func (c *Client) CallV1(ctx context.Context, method string, req, reply proto.Message) error {
	return c.conn.Invoke(c.describe(ctx), "/"+v1pb.Service+"/"+method, req, reply)
}

// Stream begins a call of v2 that has streams, such as "Telemetry". It lasts until ctx ends.
func (c *Client) Stream(ctx context.Context, method string) (grpc.ClientStream, error) {
	both := &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	return c.conn.NewStream(c.describe(ctx), both, "/"+v2pb.Service+"/"+method)
}

// Receive returns the messages and the status of one ReceiveMessage.
func (c *Client) Receive(ctx context.Context, req *v2pb.ReceiveMessageRequest) ([]*v2pb.Message, *v2pb.Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.conn.NewStream(c.describe(ctx), &grpc.StreamDesc{ServerStreams: true},
		"/"+v2pb.Service+"/ReceiveMessage")
	if err != nil {
		return nil, nil, err
	}
	_ = stream.SendMsg(req) // the first read returns its failure
	var messages []*v2pb.Message
	var status *v2pb.Status
	for {
		var part v2pb.ReceiveMessageResponse
		if err := stream.RecvMsg(&part); errors.Is(err, io.EOF) {
			return messages, status, nil
		} else if err != nil {
			return nil, nil, err
		}
		if m := part.GetMessage(); m != nil {
			messages = append(messages, m)
		} else if part.GetStatus() != nil {
			status = part.GetStatus()
		}
	}
}
