package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	defaultNameServer  = "127.0.0.1:9876"
	nameServerVariable = "TMINUS_NAMESRV"
	// askTimeout bounds what is asked of the endpoint before the library takes over.
	askTimeout = 5 * time.Second
)

// clientFlags are what send and consume share.
type clientFlags struct {
	nameServers []string
	topic       string
	group       string
	asJSON      bool
	access      accessFlags

	endpoint   client.Endpoint // set by validate
	nameServer string          // set by resolver
}

func (c *clientFlags) add(fs *pflag.FlagSet) {
	fs.SortFlags = false
	fs.StringVar(&c.topic, "topic", "", "the `topic` (required)")
	fs.Var(flagvalue.New(&c.nameServers, client.ParseAddrs, client.FormatAddrs), "namesrv",
		"the name server, as `host:port` (or "+nameServerVariable+"; default "+defaultNameServer+")")
	jsonFlag(fs, &c.asJSON)
}

func (c *clientFlags) validate() (err error) {
	if c.topic == "" {
		return errors.New("name a topic with --topic")
	}
	if c.nameServers == nil {
		c.nameServers, err = client.ParseAddrs(cmp.Or(strings.TrimSpace(os.Getenv(nameServerVariable)),
			defaultNameServer))
		if err != nil {
			return fmt.Errorf("%s: %w", nameServerVariable, err)
		}
	}
	if c.access.useTLS && !c.access.insecure {
		return errors.New("rocketmq-client-go, which this command uses, cannot verify a certificate; " +
			"add --tls-insecure to use TLS all the same")
	}
	if c.endpoint, err = c.access.endpoint(c.nameServers); err != nil {
		return err
	}
	if err := compat.CheckName(c.endpoint.Qualified(c.topic)); err != nil {
		return fmt.Errorf("--topic: %w", err)
	}
	return nil
}

func (c *clientFlags) credentials() primitive.Credentials {
	return primitive.Credentials{
		AccessKey: c.endpoint.Credentials.AccessKey, SecretKey: c.endpoint.Credentials.Secret.Reveal(),
	}
}

// lookUp asks one name server for a route, to learn what the library would hide.
func (c *clientFlags) lookUp(ctx context.Context, addr, topic string) (*codec.Command, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	own := client.New(c.endpoint, client.Options{})
	defer own.Close()
	return own.CallAddr(ctx, addr, wire.AboutTopic(codec.GetRoute, topic))
}

// resolver returns the first name server that answers. The library reports a dead
// one as a missing topic, so they are tried here.
func (c *clientFlags) resolver(ctx context.Context) (primitive.NsResolver, error) {
	rlog.SetLogLevel("fatal") // it logs every step, on standard error
	var err error
	for _, addr := range c.nameServers {
		var reply *codec.Command
		reply, err = c.lookUp(ctx, addr, compat.TemplateTopic)
		if !errors.Is(err, client.ErrNotSent) && (err != nil || reply.Code == codec.NotSupported) {
			err = fmt.Errorf("%s does not answer as a RocketMQ name server", addr)
		}
		if err == nil {
			c.nameServer = addr
			// Only with a scheme in front does the library accept a host name.
			return primitive.NewPassthroughResolver([]string{"http://" + addr}), nil
		}
	}
	return nil, fmt.Errorf(
		"cannot reach a name server: %w; start one with \"tminus serve\", or name another with --namesrv", err)
}

// explain finds out why the library has no route, which it reports alike whatever the cause.
func (c *clientFlags) explain(ctx context.Context, err error, topic string) error {
	text := err.Error()
	if !strings.Contains(text, "route info not found") && !strings.Contains(text, "topic not exist") {
		return err
	}
	for _, name := range []string{topic, compat.TemplateTopic} {
		reply, err := c.lookUp(ctx, c.nameServer, name)
		if err != nil {
			return err
		}
		if reply.Code != codec.Success && reply.Code != codec.TopicNotExist {
			return fmt.Errorf("%s gives no route for topic %s: %.500s", c.nameServer, topic, reply.Remark)
		}
	}
	return fmt.Errorf(
		"topic %s does not exist, and the broker did not create it; create it with mqadmin updateTopic", topic)
}
