package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	"github.com/tminus-mq/tminus/internal/upstream"
	"github.com/tminus-mq/tminus/remoting"
)

// clientFlags are what send and consume share.
type clientFlags struct {
	nameServers []string
	topic       string
	group       string
	asJSON      bool
}

func (c *clientFlags) add(fs *pflag.FlagSet) {
	c.nameServers = []string{"127.0.0.1:9876"}
	fs.SortFlags = false
	fs.StringVar(&c.topic, "topic", "", "the `topic` (required)")
	fs.Var(flagvalue.New(&c.nameServers, upstream.ParseAddrs, upstream.FormatAddrs), "namesrv",
		"the name server, as `host:port`")
	jsonFlag(fs, &c.asJSON)
}

func (c *clientFlags) validate() error {
	if c.topic == "" {
		return errors.New("name a topic with --topic")
	}
	if err := compat.CheckName(c.topic); err != nil {
		return fmt.Errorf("--topic: %w", err)
	}
	return nil
}

// resolver returns the first name server that answers. The library reports a dead
// one as a missing topic, so they are tried here.
func (c *clientFlags) resolver(ctx context.Context) (primitive.NsResolver, error) {
	rlog.SetLogLevel("fatal") // it logs every step, on standard error
	var err error
	for _, addr := range c.nameServers {
		if err = greet(ctx, addr); err == nil {
			// Only with a scheme in front does the library accept a host name.
			return primitive.NewPassthroughResolver([]string{"http://" + addr}), nil
		}
	}
	return nil, fmt.Errorf("cannot reach a name server: %w; start one with \"tminus serve\", or name another with --namesrv", err)
}

func greet(ctx context.Context, addr string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := upstream.DialTCP(ctx, addr)
	if err != nil {
		return err
	}
	client := remoting.NewClient(conn, nil)
	defer client.Close()
	reply, err := client.Call(ctx, codec.NewRequest(codec.GetRoute, codec.Pair{Name: "topic", Value: compat.TemplateTopic}))
	if err != nil || reply.Code == codec.NotSupported {
		return fmt.Errorf("%s does not answer as a RocketMQ name server", addr)
	}
	return nil
}

// explainClientError puts the library's words for a missing topic into the user's.
func explainClientError(err error, topic string) error {
	if text := err.Error(); strings.Contains(text, "route info not found") || strings.Contains(text, "topic not exist") {
		return fmt.Errorf("topic %s does not exist, and the broker did not create it; create it with mqadmin updateTopic", topic)
	}
	return err
}
